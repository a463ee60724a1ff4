# These programs fix the public names. They are never edited, formatted or linted.
installed = find_program('installed')
sanitize = get_option('b_sanitize') == 'none' ? [] : ['-fsanitize=' + get_option('b_sanitize')]
foreach name : ['core', 'transforms', 'compile', 'modern']
  test(
    name,
    installed,
    args: ['pkg-config', meson.global_build_root(), files(name + '.cpp'), cpp.cmd_array(), sanitize],
    depends: installed_libraries,
    suite: 'api',
    timeout: 300,
  )
endforeach

test('C++20 gets one error', find_program('older_standard'), args: [meson.project_source_root() / 'include', cpp.cmd_array()],
     suite: 'api', timeout: 120)
