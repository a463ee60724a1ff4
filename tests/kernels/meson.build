# The kernels on their own, against plain loops. Those loops are most of the time, so they are optimised.
kernel_tests = executable(
  'kernels',
  files('conv.cpp', 'copy.cpp', 'factors.cpp', 'matmul.cpp', 'rows.cpp'),
  dependencies: test_deps,
  override_options: ['optimization=1'],
)
foreach isa : instruction_sets
  test('kernels-' + isa[0], kernel_tests, env: {'XGRAD_ISA': isa[0]}, suite: 'kernels', timeout: 120)
endforeach
