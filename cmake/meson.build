# For CMake's find_package(xgrad).
package = {
  'version': meson.project_version(),
  'series': '.'.join([meson.project_version().split('.')[0], meson.project_version().split('.')[1]]),
}
foreach name : ['xgrad-config.cmake', 'xgrad-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: package,
    format: 'cmake@',
    install_dir: get_option('libdir') / 'cmake/xgrad',
  )
endforeach
