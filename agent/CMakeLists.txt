if(TARGET leakd_cuda_options)
  add_library(leakd_cupti MODULE cupti/driver.c cupti/graphs.c cupti/injection.c cupti/pools.c cupti/report.c)
  target_link_libraries(leakd_cupti PRIVATE leakd_cuda_options)
  # Its callbacks run until the job's last instruction. The path is where it looks last for CUPTI.
  target_link_options(leakd_cupti PRIVATE LINKER:-z,nodelete LINKER:-z,defs LINKER:--enable-new-dtags
    LINKER:-rpath,/usr/local/cuda/lib64:/usr/local/cuda/extras/CUPTI/lib64)
  # With no source lines, its frames are never taken for the user's.
  target_compile_options(leakd_cupti PRIVATE -g0)
  set_target_properties(leakd_cupti PROPERTIES
    C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  add_dependencies(leakctl leakd_cupti) # for `run --cupti`
endif()
