leakd_library(config SOURCES allocator.cpp config.cpp parse.cpp values.cpp LINKS leakd_common absl::strings)
leakd_runs_once(leakd_config)
# From its headers, toml++ can return its errors. Debian's shared build throws them.
target_compile_definitions(leakd_config PRIVATE TOML_EXCEPTIONS=0 TOML_ENABLE_FORMATTERS=0)
