leakd_library(store SOURCES database.cpp sqlite.cpp store.cpp
  LINKS leakd_common leakd_proto spdlog::spdlog PkgConfig::sqlite)
