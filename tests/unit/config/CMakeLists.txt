leakd_test(config SOURCES config_test.cpp LINKS leakd_config)
target_compile_definitions(config_test PRIVATE CONFIGURATION_MANUAL="${PROJECT_SOURCE_DIR}/docs/configuration.md")
