# A user's Meson project. tools/check copies it, and adds the program and subprojects/xgrad.wrap.
project('user', 'cpp', default_options: ['cpp_std=c++23'])
executable('program', 'core.cpp', dependencies: dependency('xgrad'))
