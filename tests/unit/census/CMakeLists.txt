add_executable(heap_job heap_job.c)
add_library(other_allocator MODULE other_allocator.c)
set_target_properties(heap_job PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

leakd_test(census SOURCES census_test.cpp LINKS leakd_census)
add_dependencies(census_test heap_job other_allocator)
target_compile_definitions(census_test PRIVATE
  HEAP_JOB="$<TARGET_FILE:heap_job>" OTHER_ALLOCATOR="$<TARGET_FILE:other_allocator>")
