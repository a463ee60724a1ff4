# The matrix tile, and matmul and convolution on top of it.
kernel_sources += files(
  'blocks.cpp',
  'conv.cpp',
  'filter_panels.cpp',
  'matmul.cpp',
  'product.cpp',
  'sweep.cpp',
  'tile.cpp',
)
vector_sources += files('../vector/factors.cpp', '../vector/matrix.cpp', '../vector/tile.cpp')

libxsmm = dependency(
  'libxsmm',
  version: ['>=1.17', '<2'],
  static: true,
  include_type: 'system',
  required: get_option('libxsmm').require(host_machine.cpu_family() == 'x86_64'),
)
# A library of its own, so that switching LIBXSMM on or off rebuilds one file.
xsmm_tile = static_library(
  'xsmm_tile',
  'xsmm.cpp',
  include_directories: private_includes,
  cpp_args: library_args + (libxsmm.found() ? ['-DXGRAD_LIBXSMM'] : []),
  dependencies: libxsmm,
  pic: true,
)
library_deps += declare_dependency(link_whole: xsmm_tile)
