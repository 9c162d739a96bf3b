# Only the archive beside a library is sure to be of its version. It may not exist.
function(towline_archive_beside library result)
  get_target_property(location ${library} LOCATION)
  string(REGEX REPLACE "\\.so[.0-9]*$" ".a" archive ${location})
  set(${result} ${archive} PARENT_SCOPE)
endfunction()

# towline_build_in_libraries(<program>), before anything else is linked to it.
#
# Loading the C++ libraries is a fifth of a short command's time, so the program holds them itself
# where the system has archives of them. It is all or none, since each would load libstdc++.
# OpenSSL and the other C libraries stay shared, so that the system's updates reach them.
function(towline_build_in_libraries program)
  towline_archive_beside(protobuf::libprotobuf-lite protobuf)
  if(TARGET pugixml::static)
    towline_archive_beside(pugixml::static pugixml)
  endif()
  check_linker_flag(CXX "-static-libstdc++;-static-libgcc" HAVE_STATIC_RUNTIME)

  set(obstacle "")
  if(TOWLINE_SANITIZE OR TOWLINE_SANITIZE_THREADS OR TOWLINE_FUZZ)
    set(obstacle "a sanitizer must stand in for libstdc++'s allocator")
  elseif(NOT (HAVE_STATIC_RUNTIME AND EXISTS "${protobuf}" AND EXISTS "${pugixml}"))
    set(obstacle "one of libstdc++, Protobuf and pugixml has no archive")
  elseif(Protobuf_VERSION VERSION_GREATER_EQUAL 3.22)
    set(obstacle "this Protobuf needs Abseil")
  elseif(fmt_VERSION VERSION_GREATER_EQUAL 11)
    set(obstacle "only fmt 9 and 10 can be built in")
  endif()
  if(obstacle)
    message(STATUS "The C++ libraries stay shared: ${obstacle}")
    return()
  endif()

  set(sources ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/built_in)
  target_sources(${program} PRIVATE ${sources}/fmt.cpp ${sources}/toml.cpp)
  # Whole, so that nothing is left for the shared ones, which the layers name later. The loader
  # seeks each symbol in the order of the libraries, and most are libcrypto's.
  target_link_libraries(${program} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,${protobuf},${pugixml}>"
    OpenSSL::Crypto tomlplusplus::tomlplusplus)
  target_link_options(${program} PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed)
endfunction()
