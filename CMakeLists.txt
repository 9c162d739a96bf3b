cmake_minimum_required(VERSION 3.25)

# The version is in pyproject.toml, since pip reads it before CMake runs.
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" towline_version "${version_line}")
project(towline VERSION ${towline_version} LANGUAGES NONE)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)

option(TOWLINE_TESTS "Build the unit tests and the simulation" ON)
option(TOWLINE_PYTHON "Build the Python package, for the interpreter in Python_EXECUTABLE" OFF)
option(TOWLINE_BUILT_IN "Put the C++ libraries into the program, where the system has their archives" ON)
option(TOWLINE_WERROR "Treat warnings as errors" OFF)
option(TOWLINE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TOWLINE_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(TOWLINE_FUZZ "Build the libFuzzer targets, which takes Clang" OFF)

include(cmake/missing.cmake)
include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)
include(cmake/embed.cmake)
include(cmake/built_in.cmake)

add_subdirectory(proto)
add_subdirectory(src)
add_subdirectory(mpi)
if(TOWLINE_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/install.cmake)

if(TOWLINE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_subdirectory(examples/link)
endif()

include(cmake/unity.cmake)
