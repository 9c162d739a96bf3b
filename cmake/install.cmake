# `cmake --install` gives the program, and the link library with a package for find_package().
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/towline)

# Libraries from outside the system's directories, such as conda's, must still be found.
set_target_properties(towline towline_link PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS towline COMPONENT program)
install(FILES $<TARGET_FILE_DIR:towline>/hq TYPE BIN COMPONENT program)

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
