# Function transforms and compile.
transform_tests = executable(
  'transforms',
  files('compile.cpp', 'derivatives.cpp', 'passes.cpp', 'random_graphs.cpp', 'real.cpp', 'vmap.cpp'),
  dependencies: test_deps,
  override_options: test_options,
)
test('transforms', transform_tests, suite: 'transforms', timeout: 120)

program_memory_tests = executable(
  'program_heap_use',
  'memory.cpp',
  dependencies: [test_deps, heap],
  override_options: test_options,
)
test('program memory', program_memory_tests, suite: 'transforms', timeout: 120)
