kernel_folder = meson.current_build_dir() / 'kernels'
build_kernel = cpp.cmd_array()[-1] + ' -x c++ -std=c++17 -O0 -pipe -shared -fPIC -nostdlib -fsanitize=alignment -fsanitize-trap=alignment -w -include ' + meson.current_source_dir() / 'host.cuh'

gpu_mock = shared_library(
  'cuda',
  files('cublas.cpp', 'cudnn.cpp', 'kernels.cpp', 'runtime.cpp'),
  soversion: '1',
  # The fortified longjmp refuses to change stacks.
  cpp_args: ['-U_FORTIFY_SOURCE', '-DKERNEL_FOLDER="@0@"'.format(kernel_folder), '-DBUILD_KERNEL="@0@"'.format(build_kernel)],
  dependencies: [cuda_libraries, threads, dependency('dl')],
  override_options: ['optimization=1'],
)
