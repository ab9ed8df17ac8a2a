add_library(leakd_bpf INTERFACE)
target_link_libraries(leakd_bpf INTERFACE PkgConfig::bpf)

foreach(name IN ITEMS probes causes)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.bpf.o)
  set(skeleton ${PROJECT_BINARY_DIR}/generated/${name}.skel.h)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${BPF_CLANG} --target=bpf -mcpu=v3 -std=gnu23 -O2 -g -Wall -Wextra -Werror -I${PROJECT_SOURCE_DIR}
            -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -MD -MF ${object}.d
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c -o ${object}
    DEPENDS ${name}.bpf.c
    DEPFILE ${object}.d)
  # Linking the one object drops its DWARF, which would otherwise be embedded in the daemon.
  add_custom_command(
    OUTPUT ${skeleton}
    COMMAND ${BPFTOOL} gen object ${object}.linked ${object}
    COMMAND ${BPFTOOL} gen skeleton ${object}.linked name ${name}_bpf > ${skeleton}
    DEPENDS ${object}
    CODEGEN)
  target_sources(leakd_bpf PRIVATE ${skeleton})
endforeach()
