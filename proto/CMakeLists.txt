set(generated ${PROJECT_BINARY_DIR}/generated)
set(stem ${generated}/leakd/v1/leakd)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
  COMMAND ${PROTOC} --cpp_out=${generated} --grpc_out=${generated} --plugin=protoc-gen-grpc=${GRPC_PLUGIN}
          leakd/v1/leakd.proto
  DEPENDS leakd/v1/leakd.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  CODEGEN)
leakd_library(proto SOURCES ${stem}.pb.cc ${stem}.grpc.pb.cc LINKS PkgConfig::grpc)
