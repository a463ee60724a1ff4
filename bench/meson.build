# A sanitizer wraps the allocator itself.
heap = disabler()
if cpp.has_function('__libc_memalign') and get_option('b_sanitize') == 'none'
  heap = declare_dependency(sources: files('heap.cpp'), include_directories: include_directories('.'))
endif

workloads = static_library('workloads', 'workloads.cpp', dependencies: [xgrad_dep, cxxopts])
xgrad_bench = executable('xgrad-bench', 'xgrad_bench.cpp', link_with: workloads, dependencies: [xgrad_dep, cxxopts])
executable('recording', 'recording.cpp', dependencies: [xgrad_dep, heap])
executable('transforms', 'transforms.cpp', link_with: workloads, dependencies: xgrad_dep)
executable('layers', 'layers.cpp', link_with: workloads, dependencies: xgrad_dep)
gpu_ops = executable('gpu-ops', 'gpu_ops.cpp', dependencies: xgrad_dep, override_options: ['optimization=1'])
executable('xtensor', 'xtensor.cpp', dependencies: xgrad_dep)
executable('decay', 'decay.cpp', dependencies: xgrad_dep)

libtorch = get_option('libtorch')
if libtorch != ''
  executable(
    'op-bench',
    'ops/cases.cpp',
    'ops/main.cpp',
    cpp_args: ['-isystem', libtorch / 'include'],
    link_args: ['-L' + libtorch / 'lib', '-ltorch_cpu', '-lc10', '-lomp', libtorch / 'lib/libstdc++.so'],
    build_rpath: libtorch / 'lib',
    dependencies: [xgrad_dep, cxxopts],
    override_options: ['optimization=1'],
  )
endif
executable('files', 'files.cpp', dependencies: xgrad_dep, override_options: ['optimization=1'])
