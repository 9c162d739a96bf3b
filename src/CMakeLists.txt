towline_layer(base)
target_link_libraries(towline_base PUBLIC fmt::fmt)

# Without I/O.
towline_layer(link/protocol USES base)
towline_layer(core USES base proto LIBRARIES ZLIB::ZLIB)
towline_layer(node USES core link_protocol)

# With I/O.
towline_layer(io USES base LIBRARIES Threads::Threads)
towline_layer(link/net USES link_protocol io LIBRARIES OpenSSL::SSL)
towline_layer(link/hub SHARED_AS link USES link_net LIBRARIES OpenSSL::Crypto)
towline_layer(host USES core io
  LIBRARIES nlohmann_json::nlohmann_json hwloc::hwloc pugixml::pugixml OpenSSL::Crypto ${CMAKE_DL_LIBS}
    rt)  # Before glibc 2.34, timers are there.
target_include_directories(towline_host SYSTEM PRIVATE ${CURL_INCLUDE_DIR})
towline_layer(app USES node host link_net
  LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
target_compile_definitions(towline_app PUBLIC TOWLINE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(app/cli/commands/doc.cpp PROPERTIES
  COMPILE_DEFINITIONS TOWLINE_CHECKOUT="${PROJECT_SOURCE_DIR}")
set(web app/dashboard/web)
towline_embed(towline_app app/dashboard/web_files.hpp kWebMarkup ${web}/page.html)
towline_embed(towline_app app/dashboard/web_files.hpp kWebStyle ${web}/page.css)
towline_embed(towline_app app/dashboard/web_files.hpp kWebScript ${web}/dom.js ${web}/words.js
  ${web}/axes.js ${web}/charts.js ${web}/timelines.js ${web}/sheets.js ${web}/page.js)

foreach(layer io link_protocol link_net)
  towline_precompile(towline_${layer})
endforeach()
foreach(layer core host app)
  towline_precompile(towline_${layer} MESSAGES)
endforeach()

add_executable(towline app/main.cpp)
if(TOWLINE_BUILT_IN)
  towline_build_in_libraries(towline)
endif()
target_link_libraries(towline PRIVATE towline_app)
# Where an EC2 instance puts the libraries that it fetches. A RUNPATH would not reach their own.
# It goes through a file, since versions of CMake differ in how they escape the dollar sign.
set(rpath_flags ${CMAKE_CURRENT_BINARY_DIR}/rpath.flags)
file(CONFIGURE OUTPUT ${rpath_flags} CONTENT "--disable-new-dtags -rpath $ORIGIN/towline-libs\n" @ONLY)
target_link_options(towline PRIVATE LINKER:@${rpath_flags})
add_custom_command(TARGET towline POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink towline $<TARGET_FILE_DIR:towline>/hq)
