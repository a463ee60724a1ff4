json = dependency('nlohmann_json', version: '>=3.11', include_type: 'system')
cpp.has_header('dlpack/dlpack.h', required: true)
libzip = dependency('libzip', version: '>=1.7', include_type: 'system')
library_deps += [json, libzip, dependency('iconv')]

io_sources = files(
  'checkpoints.cpp',
  'csv_cells.cpp',
  'csv_layout.cpp',
  'csv_read.cpp',
  'csv_write.cpp',
  'dlpack.cpp',
  'dot.cpp',
  'file.cpp',
  'metrics.cpp',
  'npy.cpp',
  'npz.cpp',
  'plot.cpp',
  'plot_axis.cpp',
  'profile.cpp',
  'safetensors.cpp',
  'safetensors_header.cpp',
  'text.cpp',
)
