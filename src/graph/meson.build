graph_sources = files(
  'call.cpp',
  'deferral.cpp',
  'gradients.cpp',
  'node.cpp',
  'op.cpp',
  'placement.cpp',
  'print.cpp',
  'recording.cpp',
  'residence.cpp',
  'tensor.cpp',
  'variable.cpp',
)
