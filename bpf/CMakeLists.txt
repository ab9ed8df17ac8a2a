set(object ${CMAKE_CURRENT_BINARY_DIR}/probes.bpf.o)
set(skeleton ${PROJECT_BINARY_DIR}/generated/probes.skel.h)
add_custom_command(
  OUTPUT ${object}
  COMMAND ${BPF_CLANG} --target=bpf -mcpu=v3 -std=gnu23 -O2 -g -Wall -Wextra -Werror -I${PROJECT_SOURCE_DIR}
          -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -MD -MF ${object}.d
          -c ${CMAKE_CURRENT_SOURCE_DIR}/probes.bpf.c -o ${object}
  DEPENDS probes.bpf.c
  DEPFILE ${object}.d)
# Linking the one object drops its DWARF, which would otherwise be embedded in the daemon.
add_custom_command(
  OUTPUT ${skeleton}
  COMMAND ${BPFTOOL} gen object ${object}.linked ${object}
  COMMAND ${BPFTOOL} gen skeleton ${object}.linked name probes_bpf > ${skeleton}
  DEPENDS ${object}
  CODEGEN)
add_library(leakd_bpf INTERFACE ${skeleton})
target_link_libraries(leakd_bpf INTERFACE PkgConfig::bpf)
