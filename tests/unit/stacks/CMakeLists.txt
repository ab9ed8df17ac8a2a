set(scenes ${CMAKE_CURRENT_SOURCE_DIR}/scenes.cpp)
set(scene_flags -std=c++23 -O2 -fomit-frame-pointer -Wl,-z,lazy -Wl,--as-needed)

# Custom commands, so that the project's flags and choice of linker leave the fixtures alone.
function(add_scenes variant compiler)
  add_custom_command(OUTPUT scenes_${variant}
    COMMAND ${compiler} ${scene_flags} ${ARGN} ${scenes} -o scenes_${variant}
    DEPENDS ${scenes} VERBATIM)
endfunction()

add_scenes(gcc ${CMAKE_CXX_COMPILER} -gdwarf-5 -Wl,--build-id=sha1)
add_scenes(clang ${BPF_CLANG} -gdwarf-5 -fno-exceptions -Wl,--build-id=sha1)
# Unwind rules in .debug_frame alone, a fixed address, no build id, and no GNU hash table.
add_scenes(old ${CMAKE_CXX_COMPILER} -gdwarf-4 -fno-exceptions -fno-asynchronous-unwind-tables -no-pie -rdynamic
  -Wl,--build-id=none -Wl,--hash-style=sysv)
add_custom_target(stack_scenes DEPENDS scenes_gcc scenes_clang scenes_old)

leakd_test(stacks SOURCES symbolizer_test.cpp unwinder_test.cpp worker_test.cpp LINKS leakd_stacks)
target_compile_definitions(stacks_test PRIVATE SCENES_DIR="${CMAKE_CURRENT_BINARY_DIR}" SCENES_SOURCE="${scenes}")
add_dependencies(stacks_test stack_scenes)
# A distribution's profile may name a public server.
set_tests_properties(stacks PROPERTIES ENVIRONMENT_MODIFICATION DEBUGINFOD_URLS=unset:)
