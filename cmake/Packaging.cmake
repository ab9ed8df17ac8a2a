# What `cmake --install` copies, and the two packages that CPack makes of it. Nothing in them knows its prefix: leakctl
# finds leakd beside itself, and the libraries for jobs in ../lib.

# Only the tarball has lib/leakd. Unlike a RUNPATH, an RPATH also holds for what those libraries need in turn.
set_target_properties(leakd leakctl PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/leakd" BUILD_WITH_INSTALL_RPATH ON)
target_link_options(leakd PRIVATE LINKER:--disable-new-dtags)
target_link_options(leakctl PRIVATE LINKER:--disable-new-dtags)

get_directory_property(job_libraries DIRECTORY agent BUILDSYSTEM_TARGETS)
list(FILTER job_libraries INCLUDE REGEX "^leakd_(cupti|sampler|sampler_cxx)$")
install(TARGETS leakd leakctl RUNTIME DESTINATION bin COMPONENT programs)
install(TARGETS ${job_libraries} LIBRARY DESTINATION lib COMPONENT programs)
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${PROJECT_SOURCE_DIR}/tools/lib/bundle_libraries.sh\"
                \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" \"$<TARGET_FILE:leakd>\" \"$<TARGET_FILE:leakctl>\")"
  COMPONENT dependencies EXCLUDE_FROM_ALL)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME support)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share)
install(FILES deploy/systemd/leakd.service DESTINATION lib/systemd/system)
install(PROGRAMS deploy/slurm/epilog.sh DESTINATION libexec/leakd RENAME slurm-epilog)
install(DIRECTORY proto deploy/container deploy/grafana deploy/kubernetes deploy/prometheus DESTINATION share/leakd
  PATTERN CMakeLists.txt EXCLUDE PATTERN *.test.yml EXCLUDE)
install(DIRECTORY docs DESTINATION share/doc/leakd)
install(FILES README.md CHANGELOG.md SECURITY.md DESTINATION share/doc/leakd)
install(FILES LICENSE DESTINATION share/doc/leakd RENAME copyright)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME leakd-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The leakd authors")
set(CPACK_PACKAGE_DESCRIPTION
"An eBPF daemon that watches every process and, with no restart, says which job
leaks RAM or GPU memory, at which Python or native line, and how long it has left.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_COMPONENTS_ALL programs support)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/PackageContents.cmake)

set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(CPACK_ARCHIVE_UID 0)
set(CPACK_ARCHIVE_GID 0)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libdebuginfod1)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
