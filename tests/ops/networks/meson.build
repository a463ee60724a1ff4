network_tests = executable(
  'networks',
  files('conv_cases.cpp', 'errors.cpp', 'fused.cpp', 'layers.cpp', 'windows.cpp'),
  objects: op_checks.extract_objects('compare.cpp'),
  cpp_args: '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
  dependencies: test_deps,
  override_options: test_options,
)
foreach isa : instruction_sets
  test('networks-' + isa[0], network_tests, env: {'XGRAD_ISA': isa[0]}, suite: 'ops', timeout: 120)
endforeach
