test_main = static_library('test_main', 'main.cpp', dependencies: [doctest, xgrad_dep], override_options: ['optimization=0'])
test_deps = [
  xgrad_dep,
  doctest,
  declare_dependency(link_with: test_main, include_directories: [private_includes, include_directories('.')]),
]
# Tests spend their time in the library, so their own code builds quickly rather than well.
# Parsing the standard headers takes most of that, so an executable's sources are compiled as one.
test_options = ['optimization=0', 'unity=on', 'unity_size=16']

subdir('kernels')
subdir('graph')
subdir('ops')
subdir('transforms')
subdir('train')
subdir('io')
subdir('api')
subdir('stress')

python = find_program('python3', required: get_option('tests'), disabler: true)
subdir('docs')
subdir('examples')
subdir('resume')
subdir('mpi')
subdir('onnx')
subdir('cuda')

# Plugins and Python extensions open the library late, when the loader has little room left for thread-local data.
if get_option('default_library') == 'shared' and get_option('b_sanitize') == 'none' and not meson.is_cross_build()
  test('dlopen', python, args: ['-c', 'import ctypes, sys; ctypes.CDLL(sys.argv[1])', libxgrad], suite: 'api')
endif

# Tests of the CPU's kernels and programs stay there, even beside a GPU. Those in cuda/ choose for themselves.
add_test_setup('usual', exclude_suites: 'slow', env: {'XGRAD_DEVICE': 'cpu'}, is_default: true)
