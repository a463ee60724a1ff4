train_tests = executable(
  'train',
  files(
    'batches.cpp',
    'layers.cpp',
    'lbfgs.cpp',
    'optimizers.cpp',
    'progress.cpp',
    'pytorch_layers.cpp',
    'schedules.cpp',
    'state.cpp',
  ),
  cpp_args: '-DPYTORCH_ANSWERS="@0@"'.format(meson.current_source_dir() / 'pytorch.safetensors'),
  dependencies: test_deps,
  override_options: test_options,
)
test('train', train_tests, suite: 'train', timeout: 120)

# resnet18/check.py runs this. It downloads weights, so it is not among the tests.
executable('resnet18-logits', 'resnet18/resnet18.cpp', dependencies: xgrad_dep, override_options: test_options, build_by_default: false)
