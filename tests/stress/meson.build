# The engine under many threads, failures and odd floating-point modes.
thread_tests = executable('threads', 'threads.cpp', dependencies: test_deps, override_options: test_options)
test('threads', thread_tests, suite: 'stress', timeout: 120)

stress_tests = executable(
  'stress',
  files('float_mode.cpp', 'pools.cpp'),
  dependencies: test_deps,
  override_options: test_options,
)
test('stress', stress_tests, suite: 'stress', timeout: 120)

# A program of its own, since it replaces the allocator.
failure_tests = executable(
  'failures',
  files('failures.cpp', 'faults.cpp'),
  dependencies: test_deps,
  override_options: test_options,
)
test('failures', failure_tests, suite: 'stress', timeout: 120)

# It takes 11 GB, so it is among the slow checks.
executable('huge', 'huge.cpp', dependencies: test_deps, override_options: test_options, build_by_default: false)
