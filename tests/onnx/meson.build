conformance = executable('conformance', 'conformance.cpp', dependencies: xgrad_onnx_dep, override_options: test_options)
test('conformance', conformance, args: '/usr/share/libonnx-testdata/data', suite: 'onnx', verbose: true, timeout: 300)

onnx_tests = executable(
  'onnx',
  files('../ops/compare.cpp', 'damaged.cpp', 'export.cpp', 'import.cpp', 'models.cpp'),
  custom_target(input: '../../docs/onnx.md', output: 'samples.cpp', command: extract_samples),
  link_whole: [op_table, op_inputs],
  # libonnx parses the tests' models from text.
  dependencies: [test_deps, xgrad_onnx_dep, onnx_proto, cpp.find_library('onnx', required: get_option('onnx'), disabler: true)],
  override_options: test_options,
)
test('onnx', onnx_tests, workdir: meson.current_build_dir(), suite: 'onnx', timeout: 300)

# For against_python.py, which is not among the tests since it needs PyTorch and ONNX Runtime.
executable(
  'bridge',
  'bridge.cpp',
  link_whole: [op_table, op_inputs],
  link_with: workloads,
  dependencies: xgrad_onnx_dep,
  override_options: test_options,
  build_by_default: false,
)
