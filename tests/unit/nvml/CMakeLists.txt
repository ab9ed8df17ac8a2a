leakd_test(nvml SOURCES nvml_test.cpp LINKS leakd_nvml leakd_cuda_options cuda_double)
add_dependencies(nvml_test nvml_double old_nvml_double)
target_compile_definitions(nvml_test PRIVATE
  NVML_DOUBLE="$<TARGET_FILE:nvml_double>" OLD_NVML_DOUBLE="$<TARGET_FILE:old_nvml_double>")
