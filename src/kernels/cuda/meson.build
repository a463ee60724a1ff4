cuda_module_name = 'xgrad-cuda-' + meson.project_version()
library_args += '-DXGRAD_CUDA_MODULE="lib@0@.so"'.format(cuda_module_name)
library_deps += dependency('dl')

kernel_sources += files(
  'device_copy.cpp',
  'formulas.cpp',
  'fusion.cpp',
  'gpu.cpp',
  'kernel.cpp',
  'modes.cpp',
  'plan.cpp',
  'self_check.cpp',
  'source.cpp',
  'symbol.cpp',
)

subdir('module')
