# leakd_fuzzer(NAME LIBRARY...) makes NAME_fuzzer in the fuzz preset, and otherwise a test of its seeds.
function(leakd_fuzzer name)
  if(LEAKD_FUZZ)
    add_executable(${name}_fuzzer ${name}_fuzzer.cpp libfuzzer_driver.cpp)
    target_link_libraries(${name}_fuzzer PRIVATE leakd_options ${ARGN} -fsanitize=fuzzer)
  else()
    leakd_test(${name}_seeds SOURCES ${name}_fuzzer.cpp seeds_test.cpp LINKS ${ARGN})
  endif()
endfunction()

leakd_fuzzer(text leakd_config leakd_python leakd_watch)
leakd_fuzzer(memory leakd_census leakd_python)
