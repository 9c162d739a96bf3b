find_package(Threads REQUIRED)
towline_find(OpenSSL 3 APT libssl-dev CONDA openssl)
towline_find(ZLIB "" APT zlib1g-dev CONDA zlib)
towline_find(fmt 9 APT libfmt-dev CONDA fmt)
towline_find(CLI11 2.1 APT libcli11-dev CONDA cli11)
towline_find(nlohmann_json 3.11 APT nlohmann-json3-dev CONDA nlohmann_json)
towline_find(tomlplusplus 3.3 APT libtomlplusplus-dev CONDA tomlplusplus)
towline_find(pugixml 1.11 APT libpugixml-dev CONDA pugixml)

# Only its headers: the library is loaded when EC2 is first called.
find_path(CURL_INCLUDE_DIR curl/curl.h)
if(NOT CURL_INCLUDE_DIR)
  towline_lacks(libcurl APT libcurl4-openssl-dev CONDA libcurl)
endif()

# hwloc has no package file for CMake.
find_path(HWLOC_INCLUDE_DIR hwloc.h)
find_library(HWLOC_LIBRARY hwloc)
if(NOT HWLOC_INCLUDE_DIR OR NOT HWLOC_LIBRARY)
  towline_lacks(hwloc APT libhwloc-dev CONDA libhwloc)
endif()
add_library(hwloc::hwloc UNKNOWN IMPORTED)
set_target_properties(hwloc::hwloc PROPERTIES
  IMPORTED_LOCATION ${HWLOC_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${HWLOC_INCLUDE_DIR})

# Recent releases need their own package file, which names Abseil. Debian 12's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf 3.21 QUIET)
endif()
if(NOT Protobuf_FOUND OR NOT TARGET protobuf::protoc)
  towline_lacks("Protobuf 3.21" APT libprotobuf-dev protobuf-compiler CONDA libprotobuf)
endif()

if(TOWLINE_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  if(NOT Python_FOUND)
    towline_lacks("Python 3.10 with its headers" APT python3-dev CONDA python)
  endif()
endif()

if(TOWLINE_TESTS)
  towline_find(GTest "" APT libgtest-dev CONDA gtest)
  towline_find(rapidcheck "" APT librapidcheck-dev CONDA rapidcheck)
endif()

towline_stop_if_lacking()
