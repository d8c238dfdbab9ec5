include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
install(TARGETS kiln EXPORT kilnTargets)
install(TARGETS kiln-tool)
install(DIRECTORY include/kiln TYPE INCLUDE)
install(EXPORT kilnTargets NAMESPACE kiln:: DESTINATION ${package_dir})
write_basic_package_version_file(kilnConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/kilnConfig.cmake ${PROJECT_BINARY_DIR}/kilnConfigVersion.cmake
  DESTINATION ${package_dir})
