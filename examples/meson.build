zlib = dependency('zlib', required: get_option('examples'), disabler: true)

digits = executable(
  'digits',
  'digits.cpp',
  cpp_args: '-DDIGITS_CSV="@0@"'.format(meson.current_source_dir() / 'data/digits.csv'),
  dependencies: [xgrad_dep, cxxopts],
)
fashion_mnist = executable('fashion_mnist', 'fashion_mnist.cpp', dependencies: [xgrad_dep, cxxopts, zlib])
brain_mri = executable('brain_mri', 'brain_mri.cpp', dependencies: [xgrad_dep, cxxopts, zlib])
char_gpt = executable(
  'char_gpt',
  'char_gpt.cpp',
  cpp_args: '-DSOURCE_FOLDER="@0@"'.format(meson.project_source_root() / 'src'),
  dependencies: [xgrad_dep, cxxopts, zlib],
)
pinn = executable('pinn', 'pinn.cpp', dependencies: [xgrad_dep, cxxopts])
fit_ode = executable('fit_ode', 'fit_ode.cpp', dependencies: [xgrad_dep, cxxopts])
custom_op = executable('custom_op', 'custom_op.cpp', dependencies: [xgrad_dep, cxxopts])
online = executable('online', 'online.cpp', dependencies: [xgrad_dep, cxxopts, heap.found() ? heap : []])
fine_tune = executable(
  'fine_tune',
  'fine_tune.cpp',
  cpp_args: '-DDATA_FOLDER="@0@"'.format(meson.current_source_dir() / 'data'),
  dependencies: [xgrad_onnx_dep, cxxopts],
)
