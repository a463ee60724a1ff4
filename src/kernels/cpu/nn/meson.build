kernel_sources += files(
  'attention.cpp',
  'channel_norm.cpp',
  'pool.cpp',
  'pool_links.cpp',
  'recurrent.cpp',
  'row_norm.cpp',
  'softmax.cpp',
)
vector_sources += files(
  '../vector/attention.cpp',
  '../vector/norm.cpp',
  '../vector/pool.cpp',
  '../vector/recurrent.cpp',
  '../vector/softmax.cpp',
)
