project(
  'xgrad',
  'cpp',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.4.0',
  default_options: ['cpp_std=c++23', 'buildtype=release', 'b_ndebug=if-release', 'warning_level=2'],
)

cpp = meson.get_compiler('cpp')
if not cpp.version().version_compare(cpp.get_id() == 'clang' ? '>=22' : '>=16')
  error('xgrad needs GCC 16 or Clang 22, got', cpp.get_id(), cpp.version() + '; ./dev installs one from conda-forge')
endif
public_includes = include_directories('include')
private_includes = include_directories('include', 'src')

xtensor = dependency('xtensor', version: '>=0.24', include_type: 'system')
xtl = dependency('xtl', include_type: 'system')
xsimd = dependency('xsimd', version: '>=8.1', include_type: 'system')
threads = dependency('threads')

subdir('src')

# Outside /usr the loader may not know the library's folder, so programs remember it.
install_subdir('include/xgrad', install_dir: get_option('includedir'))
pkgconfig = import('pkgconfig')
pkgconfig.generate(
  libxgrad,
  description: 'Define-by-run automatic differentiation over xtensor',
  requires: ['xtensor', 'xtl'],
  libraries: get_option('prefix') == '/usr' ? [] : ['-Wl,-rpath,${libdir}'],
)

xgrad_dep = declare_dependency(
  link_with: libxgrad,
  include_directories: public_includes,
  dependencies: [xtensor, xtl, threads],
)
meson.override_dependency('xgrad', xgrad_dep)

xgrad_mpi_dep = declare_dependency(link_with: libxgrad_mpi, dependencies: xgrad_dep)
installed_libraries = [libxgrad]
if not is_disabler(cuda_module)
  installed_libraries += cuda_module
endif
if mpi.found()
  installed_libraries += libxgrad_mpi
  pkgconfig.generate(libxgrad_mpi, description: 'Data-parallel training for xgrad', requires: libxgrad)
  meson.override_dependency('xgrad-mpi', xgrad_mpi_dep)
endif

xgrad_onnx_dep = declare_dependency(link_with: libxgrad_onnx, dependencies: xgrad_dep)
if onnx_proto.found()
  installed_libraries += libxgrad_onnx
  pkgconfig.generate(libxgrad_onnx, description: 'ONNX import and export for xgrad', requires: libxgrad)
  meson.override_dependency('xgrad-onnx', xgrad_onnx_dep)
endif

subdir('cmake')

# A target whose dependency is missing is left out. A project that includes this one gets only the libraries.
with_examples = get_option('examples').disable_auto_if(meson.is_subproject())
with_tests = get_option('tests').disable_auto_if(meson.is_subproject())
cxxopts = dependency('cxxopts', required: with_examples, include_type: 'system', disabler: true)
# Its regular expressions take seconds to compile, and Debian's version uses uint8_t without including <cstdint>.
cxxopts = declare_dependency(dependencies: cxxopts, compile_args: ['-DCXXOPTS_NO_REGEX', '-include', 'cstdint'])
doctest = dependency('doctest', required: with_tests, include_type: 'system')
if doctest.found() and cpp.get_id() == 'clang'
  # Debian's version includes <ciso646>, which warns after C++17.
  doctest = declare_dependency(dependencies: doctest, compile_args: '-Wno-#warnings')
endif
if cxxopts.found() or doctest.found()
  subdir('bench')
  subdir('examples')
endif
if doctest.found()
  subdir('tests')
endif
