# A library of its own, so that libxgrad does not link MPI.
mpi = dependency('mpi', language: 'cpp', required: get_option('mpi'), include_type: 'system', disabler: true)
# Only the C interface is used.
mpi = declare_dependency(dependencies: mpi, compile_args: ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX'])
libxgrad_mpi = library(
  'xgrad-mpi',
  files('communicator.cpp', 'world.cpp'),
  include_directories: private_includes,
  cpp_args: library_args,
  link_with: libxgrad,
  dependencies: mpi,
  version: meson.project_version(),
  install: true,
  install_rpath: '$ORIGIN',
)
