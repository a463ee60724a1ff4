mpirun = find_program('mpirun', required: get_option('mpi'), disabler: true)
ranks = executable(
  'ranks',
  'ranks.cpp',
  custom_target(input: '../../docs/mpi.md', output: 'samples.cpp', command: extract_samples),
  dependencies: [test_deps, xgrad_mpi_dep, mpi],
  override_options: test_options,
)
test(
  'mpi',
  python,
  args: [files('jobs.py'), mpirun.full_path(), ranks, libxgrad, libxgrad_mpi],
  env: {'LSAN_OPTIONS': 'detect_leaks=0'},  # Open MPI leaks from plugins that it has unloaded.
  suite: 'mpi',
  timeout: 300,
)
