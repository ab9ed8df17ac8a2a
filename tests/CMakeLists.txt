add_library(leakd_test_main STATIC unit/main.cpp)
target_link_libraries(leakd_test_main PUBLIC leakd_precompiled GTest::gmock)
target_compile_options(leakd_test_main PUBLIC -O0) # optimising tests takes longer than running them
target_precompile_headers(leakd_test_main PRIVATE ../common/precompiled.h <gmock/gmock.h>)

foreach(part IN ITEMS common config watch census stacks python ledger diagnose accounts trace causes store engine serve client)
  add_subdirectory(unit/${part})
endforeach()
add_subdirectory(workloads)
add_subdirectory(bench)
add_subdirectory(fuzz)
if(wheel_headers) # a toolkit's may be older than the doubles
  add_subdirectory(doubles)
  add_subdirectory(unit/nvml)
  add_subdirectory(unit/cupti)
endif()
