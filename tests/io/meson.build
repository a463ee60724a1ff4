io_tests = executable(
  'io',
  files('checkpoints.cpp', 'csv.cpp', 'dlpack.cpp', 'metrics.cpp', 'npy.cpp', 'pictures.cpp', 'safetensors.cpp'),
  dependencies: [test_deps, json, libzip],
  override_options: test_options,
)
test('io', io_tests, suite: 'io', timeout: 120)

# For against_python.py, which is not among the tests since it needs PyTorch.
executable('exchange', 'exchange.cpp', dependencies: xgrad_dep, override_options: test_options, build_by_default: false)
# For against_numpy.py, likewise.
shared_module(
  'numpy_bridge',
  'numpy_bridge.cpp',
  dependencies: xgrad_dep,
  override_options: test_options,
  build_by_default: false,
)
