leakd_test(cupti SOURCES cupti_test.cpp LINKS leakd_cuda_options cuda_double cupti_double)
add_dependencies(cupti_test leakd_cupti)
target_compile_definitions(cupti_test PRIVATE CUPTI_LIBRARY="$<TARGET_FILE:leakd_cupti>")
# The test's own leakd_cupti_mark takes the place of the library's, and so of the daemon's probe.
target_link_options(cupti_test PRIVATE LINKER:--export-dynamic-symbol=leakd_cupti_mark)
