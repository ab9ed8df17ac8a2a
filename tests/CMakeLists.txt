foreach(part IN ITEMS common config watch census stacks python ledger diagnose trace engine client)
  add_subdirectory(unit/${part})
endforeach()
add_subdirectory(workloads)
add_subdirectory(bench)
if(wheel_headers) # a toolkit's may be older than the doubles
  add_subdirectory(doubles)
  add_subdirectory(unit/nvml)
endif()
