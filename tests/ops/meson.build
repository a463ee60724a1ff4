# Every op, from one table. table.hpp says how it fits together.
op_table = static_library(
  'op_table',
  files(
    'table/draws.cpp',
    'table/indexing.cpp',
    'table/linalg.cpp',
    'table/networks.cpp',
    'table/pointwise.cpp',
    'table/reductions.cpp',
    'table/shapes.cpp',
  ),
  dependencies: xgrad_dep,
  override_options: test_options,
)

# These loop over the elements of large tensors.
op_checks = static_library(
  'op_checks',
  files('checks.cpp', 'compare.cpp', 'coverage.cpp', 'transformed.cpp'),
  cpp_args: '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
  dependencies: test_deps,
  override_options: ['optimization=1'],
)
op_inputs = static_library('op_inputs', 'table.cpp', dependencies: xgrad_dep, override_options: ['optimization=1'])

op_tests = executable(
  'ops',
  files('accuracy.cpp', 'distributions.cpp', 'errors.cpp', 'pitfalls.cpp'),
  link_whole: [op_table, op_inputs, op_checks],
  dependencies: test_deps,
  override_options: test_options,
)
foreach isa : instruction_sets
  test('ops-' + isa[0], op_tests, env: {'XGRAD_ISA': isa[0]}, suite: 'ops', timeout: 180)
endforeach

executable(
  'list_entries',
  'list_entries.cpp',
  link_whole: [op_table, op_inputs],
  dependencies: xgrad_dep,
  override_options: test_options,
  build_by_default: false,
)

subdir('networks')
