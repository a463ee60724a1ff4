# The GPU back end. Most of these run twice: on a mock of the device, and on a GPU if there is one.
no_gpu = executable('no_gpu', 'no_gpu.cpp', dependencies: test_deps, override_options: test_options)
foreach device : ['auto', 'cuda', 'tpu']
  test('no GPU, XGRAD_DEVICE=' + device, no_gpu, args: '-tc=' + device + '*', suite: 'cuda',
       env: {'XGRAD_DEVICE': device, 'CUDA_VISIBLE_DEVICES': ''})
endforeach

subdir('mock')

deviceless = executable(
  'deviceless',
  'deviceless.cpp',
  objects: cuda_module.extract_objects('compiler.cpp', 'handles.cpp', 'planner.cpp'),
  cpp_args: ['-DSOURCE_DIR="@0@"'.format(meson.project_source_root()), '-DKERNEL_FOLDER="@0@"'.format(kernel_folder)],
  dependencies: [test_deps, cuda_libraries],
  override_options: test_options,
)
test('conv3d plans', deviceless, args: '-tc=conv3d*', env: {'XGRAD_DEVICE': 'cpu'}, suite: 'cuda', timeout: 300)

stub_driver = shared_library('stub_driver', 'stub_driver.cpp', link_args: '-Wl,-soname,libcuda.so.1')
launch_grids = executable('launch_grids', 'launch_grids.cpp', objects: cuda_module.extract_objects('handles.cpp', 'planner.cpp'),
                          link_with: stub_driver, dependencies: [test_deps, cuda_libraries],
                          override_options: test_options)
test('launch grids', launch_grids, env: {'LD_PRELOAD': stub_driver.full_path(), 'XGRAD_DEVICE': 'cpu'},
     suite: 'cuda', timeout: 600, priority: 1)

engine_tests = executable(
  'engine',
  files('dropout.cpp', 'libraries.cpp', 'placement.cpp', 'programs.cpp'),
  objects: [op_checks.extract_objects('compare.cpp'), cuda_module.extract_objects('dropout.cpp', 'handles.cpp', 'planner.cpp')],
  link_with: workloads,
  include_directories: include_directories('../../bench'),
  dependencies: [test_deps, cuda_libraries],
  override_options: test_options,
)
on_gpu = executable('on_gpu', 'on_gpu.cpp', dependencies: xgrad_dep, override_options: test_options)
test('plans on a GPU', on_gpu, args: [deviceless, '-tc=this GPU*'], depends: cuda_module, suite: ['cuda', 'gpu'],
     timeout: 600, priority: 2)

large_tests = executable('large', 'large.cpp', objects: op_checks.extract_objects('compare.cpp'),
                         dependencies: test_deps, override_options: test_options)
test('large tensors on a GPU', on_gpu, args: large_tests, env: {'XGRAD_DEVICE': 'auto'}, depends: cuda_module,
     suite: ['cuda', 'gpu'], timeout: 1800)

subprocess = declare_dependency(
  link_whole: static_library('subprocess', 'subprocess.cpp', dependencies: test_deps, override_options: test_options),
  objects: op_checks.extract_objects('compare.cpp'),
)
process_tests = executable('process', 'process.cpp', dependencies: [test_deps, subprocess, cuda_libraries],
                           override_options: test_options)
broken_gpu = executable('broken_gpu', 'broken_gpu.cpp', dependencies: [test_deps, subprocess, cuda_libraries],
                        override_options: test_options)

# The mock builds each new kernel with the host's compiler, so the cases that make the most are in the
# suite `slow`. Bits that are the same whatever an element's neighbours are a promise of the CPU's alone.
slow_cases = 'large inputs*,first and second*,strided*,forward mode*,vmap*,compiled and traced*,*few ulp*,H2*,*equal*'
checks = {
  'engine': [engine_tests, 'auto', ''],
  'process': [process_tests, 'auto', ''],
  'ops': [op_tests, 'cuda', '*on its neighbours'],
  'networks': [network_tests, 'cuda', ''],
}
on_mock = {'LD_PRELOAD': gpu_mock.full_path()}
foreach name, check : checks
  environment = {'XGRAD_DEVICE': check[1]}
  common = {'env': on_mock + environment, 'depends': [gpu_mock, cuda_module], 'timeout': 1800, 'priority': 1}
  left_out = check[2] == '' ? [] : [check[2]]
  quick = check[1] == 'auto' ? [] : '-tce=' + ','.join(left_out + [slow_cases])
  test(name + ' on the mock', check[0], args: quick, suite: 'cuda', kwargs: common)
  if check[1] != 'auto'
    test('more ' + name + ' on the mock', check[0], args: '-tc=' + slow_cases, suite: 'slow', kwargs: common)
  endif
  test(name + ' on a GPU', on_gpu, args: [check[0], '-tce=' + check[2]], env: environment,
       depends: cuda_module, suite: ['cuda', 'gpu'], timeout: 1800)
endforeach
test('broken GPU', broken_gpu, env: on_mock + {'XGRAD_DEVICE': 'auto'}, depends: [gpu_mock, cuda_module], suite: 'cuda',
     timeout: 600, priority: 1)
test('a mode that cuDNN gets wrong', engine_tests, args: '-tc=*19 modes*', env: on_mock + {'XGRAD_MOCK_FAULT': 'drops_nan'},
     depends: [gpu_mock, cuda_module], suite: 'cuda', timeout: 300, priority: 1)

# After those on the mock, whose kernels it compiles.
test('NVRTC', deviceless, args: '-tc=NVRTC*', suite: 'cuda', timeout: 1800, priority: -1, is_parallel: false)

if not is_disabler(cuda_module)
  bundled = [cuda_module, deviceless, engine_tests, large_tests, on_gpu, op_tests, process_tests, network_tests, xgrad_bench, gpu_ops]
  run_target('gpu-bundle', command: [files('../../tools/gpu_bundle.py'), '@SOURCE_ROOT@/.env/gpu-bundle.tar.xz', bundled])
endif
