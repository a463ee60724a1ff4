# Integer tensors wrap around, as in NumPy.
library_args = ['-fwrapv', '-fno-math-errno', '-fvisibility-inlines-hidden']
library_args += cpp.get_supported_arguments('-fno-semantic-interposition')
if cpp.get_id() == 'clang'
  library_args += '-Wno-unknown-pragmas'  # GCC's hints about loops.
endif
library_deps = [threads]

# Checking each pointer in the unrolled vector loops takes minutes to compile. ASan still checks their accesses.
vector_args = []
baseline_args = []
if get_option('b_sanitize').contains('undefined')
  vector_args += cpp.get_supported_arguments(
    '-fno-sanitize=alignment,bounds,null,object-size,pointer-overflow,vptr',
    '-fno-sanitize-address-use-after-scope',
    '-fsanitize-address-use-after-return=never',
  )
  # On SSE2, xsimd rounds by converting every lane to an integer, and then discards those that did not fit.
  baseline_args += '-fno-sanitize=float-cast-overflow'
endif

subdir('kernels')
subdir('graph')
subdir('ops')
subdir('transforms')
subdir('compile')
subdir('train')
subdir('io')

libxgrad = library(
  'xgrad',
  kernel_sources,
  graph_sources,
  op_sources,
  transform_sources,
  compile_sources,
  train_sources,
  io_sources,
  include_directories: private_includes,
  cpp_args: library_args,
  cpp_pch: 'pch/standard.hpp',
  link_whole: vector_libraries,
  link_args: cpp.get_supported_link_arguments('-Wl,-Bsymbolic-functions', '-Wl,--exclude-libs,libxsmm.a'),
  dependencies: library_deps,
  version: meson.project_version(),
  # The CUDA module lies beside it.
  build_rpath: '$ORIGIN/kernels/cuda/module',
  install_rpath: '$ORIGIN',
  install: true,
)

subdir('io/onnx')
subdir('mpi')
