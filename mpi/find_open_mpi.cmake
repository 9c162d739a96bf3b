# Defines open_mpi::internals, for plug-ins, and open_mpi::mpi, for programs, if the Open MPI whose
# ompi_info is in PATH is of the 4.1 series and came with its internal headers.

# Makes a build that was configured before Debian's package was installed look again.
file(GLOB debian_headers CONFIGURE_DEPENDS /usr/lib/*/openmpi/include/openmpi/opal_config.h)

find_program(OMPI_INFO ompi_info DOC "The ompi_info of the Open MPI to build the transport for")
if(NOT OMPI_INFO)
  return()
endif()
execute_process(COMMAND ${OMPI_INFO} --parsable --path incdir --path libdir
  OUTPUT_VARIABLE paths ERROR_QUIET)
if(NOT paths MATCHES "path:incdir:([^\n]+)\npath:libdir:([^\n]+)")
  return()
endif()
set(headers ${CMAKE_MATCH_1} ${CMAKE_MATCH_1}/openmpi)
set(libraries ${CMAKE_MATCH_2})

# Headers that this compiler cannot use must not break the build of everything else.
try_compile(is_usable SOURCE_FROM_CONTENT open_mpi_probe.cpp "
  #include \"${CMAKE_CURRENT_LIST_DIR}/open_mpi.hpp\"
  #include <orte/mca/schizo/schizo.h>
  static_assert(OPAL_MAJOR_VERSION == 4 && OPAL_MINOR_VERSION == 1);
  int main() { return opal_proc_local_get() == nullptr; }"
  CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${headers}" LINK_LIBRARIES ${libraries}/libopen-pal.so NO_CACHE)
if(NOT is_usable)
  return()
endif()

add_library(open_mpi::internals INTERFACE IMPORTED GLOBAL)
target_include_directories(open_mpi::internals INTERFACE ${headers})
target_link_libraries(open_mpi::internals INTERFACE ${libraries}/libopen-pal.so)

add_library(open_mpi::mpi INTERFACE IMPORTED GLOBAL)
target_include_directories(open_mpi::mpi INTERFACE ${headers})
target_compile_definitions(open_mpi::mpi INTERFACE OMPI_SKIP_MPICXX)
target_link_libraries(open_mpi::mpi INTERFACE ${libraries}/libmpi.so)
