execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "Missing: nanobind.\n  ${Python_EXECUTABLE} -m pip install 'nanobind<3'\n")
endif()

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS ${native_sources})
target_link_libraries(_native PRIVATE towline_app)
# The static libraries' templates must not meet those of other modules.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# With this directory of the build in PYTHONPATH, the package works without being installed.
set(package ${CMAKE_CURRENT_BINARY_DIR}/towline)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/towline ${package}/bin/towline SYMBOLIC)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/towline towline/*)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/towline/${module} ${package}/${module} SYMBOLIC)
endforeach()

add_executable(launcher launcher.cpp)
set(python_name python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
if(Python_SOABI MATCHES "^cpython-[0-9]+t")
  string(APPEND python_name t)
endif()
target_compile_definitions(launcher PRIVATE TOWLINE_PYTHON_NAME="${python_name}")
target_compile_options(launcher PRIVATE ${TOWLINE_WARNINGS})
target_link_options(launcher PRIVATE LINKER:--as-needed)
set_target_properties(launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
