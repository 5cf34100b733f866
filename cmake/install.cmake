# Two components: the program with what goes with it, and the library as a package for find_package(taskbag).
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
find_program(TASKBAG_PYTHON python3 HINTS /usr/bin REQUIRED)
set(made ${PROJECT_BINARY_DIR}/share)
file(MAKE_DIRECTORY ${made})
add_custom_command(
  OUTPUT ${made}/taskbag.1.gz ${made}/taskbag ${made}/_taskbag ${made}/taskbag.fish ${made}/changelog.gz
  COMMAND ${TASKBAG_PYTHON} ${PROJECT_SOURCE_DIR}/scripts/manual.py $<TARGET_FILE:taskbag> > taskbag.1
  COMMAND gzip --best --no-name --force taskbag.1
  COMMAND taskbag completion bash > taskbag
  COMMAND taskbag completion zsh > _taskbag
  COMMAND taskbag completion fish > taskbag.fish
  COMMAND gzip --best --no-name < ${PROJECT_SOURCE_DIR}/CHANGELOG.md > changelog.gz
  DEPENDS taskbag scripts/manual.py CHANGELOG.md
  WORKING_DIRECTORY ${made}
  COMMENT "Writing the manual and the completions")
add_custom_target(manual ALL DEPENDS ${made}/taskbag.1.gz)

set(share ${CMAKE_INSTALL_DATADIR})
install(TARGETS taskbag)
install(FILES ${made}/taskbag.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${made}/taskbag DESTINATION ${share}/bash-completion/completions)
install(FILES ${made}/taskbag.fish DESTINATION ${share}/fish/vendor_completions.d)
install(FILES ${made}/_taskbag DESTINATION ${share}/zsh/site-functions)
install(FILES ${made}/_taskbag DESTINATION ${share}/zsh/vendor-completions) # Under /usr, Debian's zsh looks only here.
file(GLOB units CONFIGURE_DEPENDS deploy/*.service)
install(FILES ${units} DESTINATION lib/systemd/system)
install(FILES deploy/taskbag.conf DESTINATION lib/sysusers.d)
install(FILES ${made}/changelog.gz README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)

# The program contains these libraries, so their terms go with it.
foreach(linked libboost1.81-dev libcli11-dev libcsv-dev libfmt-dev libfyaml-dev libmsgpuck-dev libnghttp2-dev
               libprotobuf-dev libpugixml-dev librabbitmq-dev libsqlite3-dev libssl-dev libstdc++6 libxxhash-dev
               libzstd-dev zlib1g-dev)
  install(FILES /usr/share/doc/${linked}/copyright OPTIONAL
          DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party RENAME ${linked})
endforeach()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/taskbag)
set_property(TARGET taskbag_rpc PROPERTY EXPORT_NAME taskbag)
install(TARGETS taskbag_rpc taskbag_library taskbag_rabbit taskbag_client taskbag_net taskbag_bag taskbag_codec
                taskbag_os taskbag_proto
        EXPORT library
        ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/taskbag INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/taskbag TYPE INCLUDE)
install(EXPORT library NAMESPACE taskbag:: DESTINATION ${package})
write_basic_package_version_file(taskbag-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/taskbag-config.cmake ${PROJECT_BINARY_DIR}/taskbag-config-version.cmake DESTINATION ${package})
install(FILES LICENSE DESTINATION ${share}/doc/libtaskbag-dev RENAME copyright)
install(FILES ${made}/changelog.gz DESTINATION ${share}/doc/libtaskbag-dev)
