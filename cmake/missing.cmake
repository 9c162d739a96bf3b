# Gathers the dependencies that are missing, so that one error and one command cover them all.

# towline_lacks(<what> APT <packages>... CONDA <packages>...)
function(towline_lacks what)
  cmake_parse_arguments(ARG "" "" "APT;CONDA" ${ARGN})
  set_property(GLOBAL APPEND PROPERTY towline_lacking ${what})
  set_property(GLOBAL APPEND PROPERTY towline_lacking_apt ${ARG_APT})
  set_property(GLOBAL APPEND PROPERTY towline_lacking_conda ${ARG_CONDA})
endfunction()

# towline_find(<package> <version> APT <packages>... CONDA <packages>...)
macro(towline_find package version)
  find_package(${package} ${version} QUIET)
  if(NOT ${package}_FOUND)
    string(STRIP "${package} ${version}" wanted)
    towline_lacks(${wanted} ${ARGN})
  endif()
endmacro()

function(towline_stop_if_lacking)
  get_property(what GLOBAL PROPERTY towline_lacking)
  get_property(apt GLOBAL PROPERTY towline_lacking_apt)
  get_property(conda GLOBAL PROPERTY towline_lacking_conda)
  if(NOT what)
    return()
  endif()
  list(JOIN what ", " what)
  list(JOIN apt " " apt)
  list(JOIN conda " " conda)
  # CMake wraps every line that is not indented.
  message(FATAL_ERROR "Missing or too old: ${what}.\n"
    "On Debian 12, Ubuntu 24.04 or later:\n"
    "  sudo apt install ${apt}\n"
    "Anywhere, in an active conda environment:\n"
    "  conda install -c conda-forge ${conda}\n")
endfunction()
