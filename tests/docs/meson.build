# The C++ samples in these pages are compiled and run. Those of mpi.md are in the mpi suite.
pages = files(
  '../../README.md',
  '../../docs/adding-an-op.md',
  '../../docs/checkpoints.md',
  '../../docs/coming-from.md',
  '../../docs/compile.md',
  '../../docs/custom-ops.md',
  '../../docs/data-files.md',
  '../../docs/gpu.md',
  '../../docs/guide.md',
  '../../docs/networks.md',
  '../../docs/ops.md',
  '../../docs/seeing.md',
  '../../docs/threads.md',
  '../../docs/training.md',
  '../../docs/transforms.md',
)
extract_samples = [python, files('samples.py'), '@OUTPUT@', '@INPUT@']
samples = custom_target(input: pages, output: 'samples.cpp', command: extract_samples)
test(
  'docs',
  executable('docs', samples, dependencies: test_deps, override_options: test_options),
  workdir: meson.current_build_dir(),
  suite: 'docs',
)
test('pages', python, args: files('pages.py'), suite: 'docs')
