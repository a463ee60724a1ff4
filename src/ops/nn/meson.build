op_sources += files(
  'attention.cpp',
  'conv.cpp',
  'cross_entropy.cpp',
  'embedding.cpp',
  'fused.cpp',
  'geometry.cpp',
  'losses.cpp',
  'normalization.cpp',
  'pooling.cpp',
  'recurrent.cpp',
  'softmax.cpp',
)
