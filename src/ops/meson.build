op_sources = files(
  'activations.cpp',
  'arithmetic.cpp',
  'arranging.cpp',
  'common.cpp',
  'creation.cpp',
  'distributions.cpp',
  'gather.cpp',
  'indexing.cpp',
  'maths.cpp',
  'matmul.cpp',
  'pointwise_op.cpp',
  'random.cpp',
  'reductions.cpp',
  'require.cpp',
  'scans.cpp',
  'slicing.cpp',
  'sorting.cpp',
  'statistics.cpp',
  'update.cpp',
  'views.cpp',
)

subdir('nn')
