leakd_library(serve SOURCES exporter.cpp gate.cpp local_listener.cpp server.cpp service.cpp
  LINKS leakd_answers PkgConfig::prometheus ${GRPC_REFLECTION_LIBRARY})
