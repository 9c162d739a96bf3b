cmake_minimum_required(VERSION 3.25)
project(towline VERSION 0.1.0 LANGUAGES CXX)

option(TOWLINE_TESTS "Build the unit tests and the simulation" ON)
option(TOWLINE_WERROR "Treat warnings as errors" OFF)
option(TOWLINE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TOWLINE_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(TOWLINE_FUZZ "Build the libFuzzer targets, which takes Clang" OFF)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

add_subdirectory(proto)
add_subdirectory(src)
add_subdirectory(mpi)
include(cmake/install.cmake)

if(TOWLINE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_subdirectory(examples/link)
endif()

include(cmake/unity.cmake)
