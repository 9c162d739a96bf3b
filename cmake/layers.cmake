# towline_precompile(<target> [MESSAGES] [<headers>...])
#
# Parsing the same few headers is half the time of a build.
function(towline_precompile target)
  cmake_parse_arguments(ARG "MESSAGES" "" "" ${ARGN})
  set(headers <algorithm> <chrono> <deque> <expected> <functional> <map> <memory> <optional> <set>
    <string> <variant> <vector> <fmt/format.h> ${ARG_UNPARSED_ARGUMENTS})
  if(ARG_MESSAGES)
    list(APPEND headers <client.pb.h> <journal.pb.h> <worker.pb.h>)
  endif()
  target_precompile_headers(${target} PRIVATE ${headers})
endfunction()

# So that the link library and the Python module can hold it. Hidden symbols keep its calls direct.
function(towline_make_shareable target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
endfunction()

# towline_layer(<directory under src> [SHARED_AS <name>] [USES <layers>...] [LIBRARIES <targets>...])
#
# Builds the directory's sources as a library. A layer can include only the layers that it uses,
# directly or not: the include path of each is a directory that holds one link, to that layer.
# SHARED_AS makes it the shared library towline::<name>, which shows only the headers in include/.
function(towline_layer directory)
  cmake_parse_arguments(ARG "" "SHARED_AS" "USES;LIBRARIES" ${ARGN})
  string(REPLACE "/" "_" name ${directory})
  set(source_dir ${PROJECT_SOURCE_DIR}/src/${directory})
  set(include_dir ${PROJECT_BINARY_DIR}/layers/${name})
  cmake_path(GET directory PARENT_PATH parent)
  file(MAKE_DIRECTORY ${include_dir}/${parent})
  file(CREATE_LINK ${source_dir} ${include_dir}/${directory} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${source_dir}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM ARG_USES PREPEND towline_)
  if(ARG_SHARED_AS)
    set(target towline_${ARG_SHARED_AS})
    add_library(${target} SHARED ${sources})
    add_library(towline::${ARG_SHARED_AS} ALIAS ${target})
    target_include_directories(${target}
      PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE ${include_dir})
    target_link_libraries(${target} PRIVATE ${ARG_USES} ${ARG_LIBRARIES})
    # It stays loaded after dlclose(), since a detached thread may still be in it.
    target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
    set_target_properties(${target} PROPERTIES
      OUTPUT_NAME towline-${ARG_SHARED_AS} EXPORT_NAME ${ARG_SHARED_AS}
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib CXX_VISIBILITY_PRESET hidden)
    return()
  endif()
  add_library(towline_${name} STATIC ${sources})
  target_include_directories(towline_${name} PUBLIC ${include_dir})
  towline_make_shareable(towline_${name})
  target_compile_options(towline_${name} PUBLIC ${TOWLINE_WARNINGS})
  target_link_libraries(towline_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_LIBRARIES})
endfunction()
