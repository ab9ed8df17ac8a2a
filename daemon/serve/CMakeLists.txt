# gRPC serves the health service itself, but reflection can describe it only if its descriptor is linked in.
set(health ${PROJECT_BINARY_DIR}/generated/grpc/health/v1/health.pb)
add_custom_command(
  OUTPUT ${health}.cc ${health}.h
  COMMAND ${PROTOC} --cpp_out=${PROJECT_BINARY_DIR}/generated -I${GRPC_PROTO_FOLDER} grpc/health/v1/health.proto
  CODEGEN)

leakd_library(gate SOURCES gate.cpp LINKS leakd_proto)
leakd_library(serve SOURCES exporter.cpp local_listener.cpp server.cpp service.cpp tcp_peer.cpp ${health}.cc
  LINKS leakd_answers leakd_gate PkgConfig::prometheus ${CIVETWEB_LIBRARY} ${GRPC_REFLECTION_LIBRARY})
# Shared libraries must use their own C++ runtime only. With parts of the static one, a stream frees the "C" locale.
target_link_options(leakd_serve INTERFACE LINKER:--exclude-libs,libstdc++.a)
