compile_sources = files(
  'cache.cpp',
  'compile.cpp',
  'machine.cpp',
  'memory_plan.cpp',
  'passes.cpp',
  'patterns.cpp',
  'program.cpp',
  'runner.cpp',
  'scalar_runner.cpp',
  'scalar_stages.cpp',
  'schedule.cpp',
  'segment.cpp',
  'simplify.cpp',
  'step.cpp',
  'sweeps.cpp',
  'tiled_runner.cpp',
  'trace.cpp',
  'updates.cpp',
  'writes.cpp',
)

subdir('gpu')
