# `cmake --install` gives the components `program`, `link` and, from mpi/, `mpi`. The component
# `python` is what goes into a wheel, and is installed only when asked for.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/towline)

# Libraries from outside the system's directories, such as conda's, must still be found.
set_target_properties(towline towline_link PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# The program writes its own man page and completions, into a tree like the installed one.
set(share ${PROJECT_BINARY_DIR}/share)
function(towline_print_into file)
  cmake_path(GET file PARENT_PATH directory)
  add_custom_command(OUTPUT ${share}/${file} DEPENDS towline VERBATIM
    COMMAND ${CMAKE_COMMAND} -E make_directory ${share}/${directory}
    COMMAND towline ${ARGN} > ${share}/${file})
  set(printed ${printed} ${share}/${file} PARENT_SCOPE)
endfunction()
towline_print_into(man/man1/towline.1 generate-man-page)
towline_print_into(zsh/site-functions/_towline generate-completion zsh)
# These are loaded by the name of the command. A wheel cannot hold links.
foreach(name towline hq)
  towline_print_into(bash-completion/completions/${name} generate-completion bash)
  towline_print_into(fish/vendor_completions.d/${name}.fish generate-completion fish)
endforeach()
file(WRITE ${share}/man/man1/hq.1 ".so man1/towline.1\n")
add_custom_target(share ALL DEPENDS ${printed})

# towline_install_share(<data directory> <the manual's directory> <arguments of install>...)
#
# `towline doc` looks in share/doc/towline, from the directory above its own.
function(towline_install_share data manual)
  install(DIRECTORY ${share}/ DESTINATION ${data} ${ARGN})
  install(DIRECTORY packaging/systemd DESTINATION ${data}/towline ${ARGN})
  install(FILES README.md DESTINATION ${manual} ${ARGN})
  install(DIRECTORY docs examples DESTINATION ${manual} USE_SOURCE_PERMISSIONS ${ARGN}
    REGEX "/(job-[0-9]+|server|__pycache__)$" EXCLUDE)
endfunction()

install(TARGETS towline COMPONENT program)
install(FILES $<TARGET_FILE_DIR:towline>/hq TYPE BIN COMPONENT program)
towline_install_share(${CMAKE_INSTALL_DATADIR} share/doc/towline COMPONENT program)

# Before 1.0, a minor version may change the binary interface.
set_target_properties(towline_link PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
install(TARGETS towline_link EXPORT towline COMPONENT link
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/towline TYPE INCLUDE COMPONENT link)
# The library's own dependencies are private, so the exported target is the whole package.
install(EXPORT towline NAMESPACE towline:: FILE towlineConfig.cmake
  DESTINATION ${package_dir} COMPONENT link)
write_basic_package_version_file(towlineConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/towlineConfigVersion.cmake
  DESTINATION ${package_dir} COMPONENT link)

if(NOT TOWLINE_PYTHON)
  return()
endif()

# The package is a prefix of its own. Without pip, the layout is that of `pip install --target`.
set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
  set(bin_in_wheel ${SKBUILD_SCRIPTS_DIR})
  set(share_in_wheel ${SKBUILD_DATA_DIR}/share)
else()
  set(bin_in_wheel bin)
  set(share_in_wheel share)
endif()
set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(DIRECTORY python/towline DESTINATION . ${in_wheel} PATTERN __pycache__ EXCLUDE)
install(TARGETS _native LIBRARY DESTINATION towline ${in_wheel})
install(TARGETS towline RUNTIME DESTINATION towline/bin ${in_wheel})
foreach(name towline hq)
  install(PROGRAMS $<TARGET_FILE:launcher> DESTINATION ${bin_in_wheel} RENAME ${name} ${in_wheel})
endforeach()
towline_install_share(${share_in_wheel} towline/share/doc/towline ${in_wheel})
if(TARGET mca_btl_towline)
  install(TARGETS mca_btl_towline mca_schizo_towline
    LIBRARY DESTINATION towline/lib/towline/openmpi ${in_wheel})
  install(TARGETS towline_link
    LIBRARY DESTINATION towline/${CMAKE_INSTALL_LIBDIR} ${in_wheel} NAMELINK_SKIP)
endif()
