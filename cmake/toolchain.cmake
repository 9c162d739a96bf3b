include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
else()
  unset(CMAKE_CXX_COMPILER CACHE)  # So that the next run looks again.
endif()
if(NOT CMAKE_CXX_COMPILER_LOADED
    OR (CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12))
  towline_lacks("g++ 12 or later" APT g++ CONDA gxx_linux-64=13)
  towline_stop_if_lacking()
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

find_program(CCACHE ccache)
if(CCACHE)
  # Without this, ccache passes over whatever uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold HAVE_MOLD)
if(HAVE_MOLD)
  add_link_options(-fuse-ld=mold)
endif()
# A task is started from a child that shares our memory, which must not resolve symbols there.
add_link_options(LINKER:-z,now)

# Designated initializers leave fields out on purpose. g++ 12 sees overlap in plain string appends.
set(TOWLINE_WARNINGS -Wall -Wextra -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
if(TOWLINE_WERROR)
  list(APPEND TOWLINE_WARNINGS -Werror)
endif()

if(TOWLINE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  # Checks of each pointer's use add half to the time of a build. ASan finds the wild ones anyway.
  add_compile_options(-fno-sanitize=null,alignment,vptr,pointer-overflow,object-size
    $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  add_link_options(-fsanitize=address,undefined)
endif()
if(TOWLINE_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()
if(TOWLINE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
