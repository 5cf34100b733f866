# The program, and the library as a package for find_package(taskbag).
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/taskbag)

set_property(TARGET taskbag_rpc PROPERTY EXPORT_NAME taskbag)
target_compile_features(taskbag_rpc INTERFACE cxx_std_20)
install(TARGETS taskbag)
install(TARGETS taskbag_rpc taskbag_library taskbag_rabbit taskbag_client taskbag_net taskbag_bag taskbag_codec
                taskbag_os taskbag_proto
        EXPORT library
        ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/taskbag INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/taskbag TYPE INCLUDE)
install(EXPORT library NAMESPACE taskbag:: DESTINATION ${package})
write_basic_package_version_file(taskbag-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/taskbag-config.cmake ${PROJECT_BINARY_DIR}/taskbag-config-version.cmake DESTINATION ${package})
