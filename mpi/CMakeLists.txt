include(find_open_mpi.cmake)
if(NOT TARGET open_mpi::internals)
  message(STATUS "No Open MPI 4.1 with internal headers: the MPI transport is not built")
  return()
endif()

include(GNUInstallDirs)
# `towline mpi-env` looks here, from the directory above its own.
set(plugins lib/towline/openmpi)
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_PREFIX}/${plugins} ${CMAKE_INSTALL_FULL_LIBDIR})

function(open_mpi_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_compile_options(${name} PRIVATE ${TOWLINE_WARNINGS})
  target_link_libraries(${name} PRIVATE open_mpi::internals)
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${plugins}
    INSTALL_RPATH "$ORIGIN/${to_libraries}"
    INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${name} LIBRARY DESTINATION ${plugins} COMPONENT mpi)
  add_dependencies(towline ${name})
endfunction()

open_mpi_plugin(mca_btl_towline
  buffers.cpp component.cpp fragment.cpp links.cpp module.cpp outbox.cpp remote_memory.cpp
  runtime.cpp settings.cpp transport.cpp)
target_link_libraries(mca_btl_towline PRIVATE towline::link fmt::fmt)

open_mpi_plugin(mca_schizo_towline forwarder.cpp)
