transform_sources = files(
  'check.cpp',
  'checkpoint.cpp',
  'custom_gradient.cpp',
  'debug.cpp',
  'derivatives.cpp',
  'forward.cpp',
  'graph_grad.cpp',
  'path.cpp',
  'sweep.cpp',
  'vmap.cpp',
)
