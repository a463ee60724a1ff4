train_sources = files(
  'batches.cpp',
  'layers.cpp',
  'optimizers.cpp',
  'progress.cpp',
  'scope.cpp',
  'state.cpp',
)
