resumable = executable('run', 'run.cpp', dependencies: xgrad_dep, override_options: test_options)
test('resume', python, args: [files('kills.py'), resumable], suite: 'resume', timeout: 180)
