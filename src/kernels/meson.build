kernel_sources = files(
  'cpu/cast.cpp',
  'cpu/copy.cpp',
  'cpu/gather.cpp',
  'cpu/integer_matmul.cpp',
  'cpu/isa.cpp',
  'cpu/linalg.cpp',
  'cpu/parallel.cpp',
  'cpu/pointwise.cpp',
  'cpu/random.cpp',
  'cpu/reduce.cpp',
  'cpu/scan.cpp',
  'cpu/sort.cpp',
  'cpu/special.cpp',
  'cpu/update.cpp',
  'layout.cpp',
  'memory.cpp',
)

vector_sources = files(
  'cpu/vector/activations.cpp',
  'cpu/vector/arithmetic.cpp',
  'cpu/vector/cast.cpp',
  'cpu/vector/copy.cpp',
  'cpu/vector/maths.cpp',
  'cpu/vector/random.cpp',
  'cpu/vector/reduce.cpp',
  'cpu/vector/update.cpp',
)

subdir('cpu/matrix')
subdir('cpu/nn')
subdir('cuda')

# Lowest first: of an inline function that several share, the linker keeps the first copy.
instruction_sets = [['baseline', baseline_args]]
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c']
  avx512 = avx2 + ['-mavx512f', '-mavx512cd', '-mavx512dq', '-mavx512bw', '-mavx512vl']
  instruction_sets += [['avx2', avx2], ['avx512', avx512 + ['-mprefer-vector-width=512']]]
endif

vector_libraries = []
foreach isa : instruction_sets
  vector_libraries += static_library(
    isa[0],
    vector_sources,
    include_directories: private_includes,
    cpp_args: library_args + vector_args + isa[1] + ['-DXGRAD_THIS_ISA=' + isa[0]],
    cpp_pch: '../pch/vector.hpp',
    gnu_symbol_visibility: 'hidden',
    pic: true,
    dependencies: xsimd,
  )
endforeach
