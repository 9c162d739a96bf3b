# towline_layer(<directory under src> [USES <layers>...] [LIBRARIES <targets>...])
#
# Builds the directory's sources as a library. A layer can include only the layers that it uses,
# directly or not: the include path of each is a directory that holds one link, to that layer.
function(towline_layer directory)
  cmake_parse_arguments(ARG "" "" "USES;LIBRARIES" ${ARGN})
  string(REPLACE "/" "_" name ${directory})
  set(source_dir ${PROJECT_SOURCE_DIR}/src/${directory})
  set(include_dir ${PROJECT_BINARY_DIR}/layers/${name})
  cmake_path(GET directory PARENT_PATH parent)
  file(MAKE_DIRECTORY ${include_dir}/${parent})
  file(CREATE_LINK ${source_dir} ${include_dir}/${directory} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${source_dir}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM ARG_USES PREPEND towline_)
  add_library(towline_${name} STATIC ${sources})
  target_include_directories(towline_${name} PUBLIC ${include_dir})
  target_compile_options(towline_${name} PUBLIC ${TOWLINE_WARNINGS})
  target_link_libraries(towline_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_LIBRARIES})
endfunction()
