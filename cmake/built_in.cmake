# towline_build_in_libraries(<program>), before anything else is linked to it.
#
# Loading the C++ libraries is a fifth of a short command's time, so the program holds them itself
# where the system has archives of them. It is all or none, since each would load libstdc++.
# OpenSSL and the other C libraries stay shared, so that the system's updates reach them.
function(towline_build_in_libraries program)
  # Only the archive beside the shared library is sure to be of its version.
  get_target_property(protobuf protobuf::libprotobuf-lite LOCATION)
  string(REGEX REPLACE "\\.so[.0-9]*$" ".a" protobuf ${protobuf})
  check_linker_flag(CXX "-static-libstdc++;-static-libgcc" HAVE_STATIC_RUNTIME)
  # A later Protobuf needs Abseil, and built_in/fmt.cpp is known to fit only fmt 9 and 10.
  if(NOT (HAVE_STATIC_RUNTIME AND EXISTS ${protobuf} AND TARGET pugixml::static
      AND Protobuf_VERSION VERSION_LESS 3.22 AND fmt_VERSION VERSION_LESS 11))
    return()
  endif()
  set(sources ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/built_in)
  target_sources(${program} PRIVATE ${sources}/fmt.cpp ${sources}/toml.cpp)
  # Whole, so that nothing is left for the shared ones, which the layers name later. The loader
  # seeks each symbol in the order of the libraries, and most are libcrypto's.
  target_link_libraries(${program} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,${protobuf},pugixml::static>"
    OpenSSL::Crypto tomlplusplus::tomlplusplus)
  target_link_options(${program} PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed)
endfunction()
