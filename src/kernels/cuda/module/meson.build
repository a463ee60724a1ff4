# libxgrad opens this module only if there is a driver, so one build runs with or without a GPU.
wanted = get_option('cuda').require(get_option('default_library') != 'static' and not meson.is_cross_build(),
  error_message: 'it needs a native build with a shared library')
cuda_libraries = disabler()
if wanted.allowed()
  found = run_command(find_program('find_libraries.py'), get_option('cudnn_root'), check: false)
  if wanted.require(found.returncode() == 0, error_message: found.stderr()).allowed()
    lines = found.stdout().split('\n')
    cuda_libraries = declare_dependency(compile_args: lines[0].split('\t'), link_args: lines[1].split('\t'))
  endif
endif

configure_file(
  input: 'prelude_text.hpp.in',
  output: 'prelude_text.hpp',
  configuration: {'TEXT': import('fs').read('prelude.cuh')},
)
cuda_module = shared_module(
  cuda_module_name,
  files(
    'allocator.cpp',
    'compiler.cpp',
    'device.cpp',
    'dropout.cpp',
    'handles.cpp',
    'libraries.cpp',
    'module.cpp',
    'planner.cpp',
    'product.cpp',
    'stream.cpp',
  ),
  include_directories: private_includes,
  dependencies: [cuda_libraries, threads, dependency('dl')],
  gnu_symbol_visibility: 'hidden',
  override_options: get_option('optimization') == '3' ? ['optimization=1'] : [],
  install: true,
)
