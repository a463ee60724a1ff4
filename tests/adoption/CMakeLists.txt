# A user's CMake project.
cmake_minimum_required(VERSION 4.4)
project(user CXX)
find_package(xgrad 0.1 REQUIRED)
add_executable(program ${PROGRAM})
target_link_libraries(program PRIVATE xgrad::xgrad)
