# The contracts of the core.
graph_tests = executable(
  'graph',
  files('custom_ops.cpp', 'gradients.cpp', 'lifetimes.cpp', 'standard_library.cpp', 'tensors.cpp',
        'threads.cpp', 'views.cpp', 'writes.cpp'),
  dependencies: test_deps,
  override_options: test_options,
)
test('graph', graph_tests, suite: 'graph', timeout: 120)

memory_tests = executable('heap_use', 'memory.cpp', dependencies: [test_deps, heap], override_options: test_options)
test('memory', memory_tests, suite: 'graph', timeout: 120)
