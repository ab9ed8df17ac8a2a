# leakd_fuzzer(NAME LIBRARY...) makes NAME_fuzzer in the fuzz preset, and otherwise a test of its seeds.
function(leakd_fuzzer name)
  if(LEAKD_FUZZ)
    set(program ${name}_fuzzer)
    add_executable(${program} ${name}_fuzzer.cpp libfuzzer_driver.cpp)
    target_link_libraries(${program} PRIVATE leakd_options ${ARGN} -fsanitize=fuzzer)
  else()
    set(program ${name}_seeds_test)
    leakd_test(${name}_seeds SOURCES ${name}_fuzzer.cpp seeds_test.cpp LINKS ${ARGN})
  endif()
  target_compile_definitions(${program} PRIVATE SEEDS_DIR="${CMAKE_CURRENT_BINARY_DIR}")
  add_dependencies(${program} elf_seeds)
endfunction()

if(LEAKD_FUZZ)
  # toml++ gives Clang promises that bad input breaks. It gives GCC none, so they are no part of leakd.
  target_compile_options(leakd_config PRIVATE -D__builtin_assume=sizeof -Wno-unused-value)
endif()

leakd_fuzzer(text leakd_config leakd_python leakd_watch)
leakd_fuzzer(memory leakd_census leakd_python)
leakd_fuzzer(answers leakd_trace)
leakd_fuzzer(elf leakd_parsers)

# Custom commands, so that the project's flags leave the seeds alone.
function(add_elf_seed variant)
  add_custom_command(OUTPUT elf_seed_${variant}
    COMMAND ${ARGN} -O2 -fPIC -shared -nostdlib -fno-exceptions -Wl,-z,noseparate-code,-z,norelro
            ${CMAKE_CURRENT_SOURCE_DIR}/elf_seed.cpp -o elf_seed_${variant}
    DEPENDS elf_seed.cpp VERBATIM)
  target_sources(elf_seeds PRIVATE elf_seed_${variant})
endfunction()

add_custom_target(elf_seeds)
add_elf_seed(gcc g++ -gdwarf-5 -Wl,--build-id)
add_elf_seed(clang ${BPF_CLANG} -gdwarf-5)
add_elf_seed(old g++ -gdwarf-4 -fno-asynchronous-unwind-tables -Wl,--hash-style=sysv)
add_elf_seed(compressed g++ -g -gz=zlib)
add_elf_seed(stripped g++ -s -Wl,--build-id)
