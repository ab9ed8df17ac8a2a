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

function(leakd_sampler name wraps_operators)
  add_library(${name} MODULE
    sampler/allocator.c sampler/draws.c sampler/python.c sampler/samples.c sampler/start.c sampler/torch.c ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE WRAPS_OPERATORS=${wraps_operators})
  # It runs inside malloc, in any job, so it overrides the build's flags: no sanitizer, and no checks that call libc.
  target_compile_options(${name} PRIVATE -O2 -g0 -Wall -Wextra -Wshadow -Wno-parentheses -fno-sanitize=all
    -fno-stack-protector -fcf-protection=none -U_FORTIFY_SOURCE -fno-plt -fno-speculatively-call-stored-functions
    -ftls-model=initial-exec) # the other models may allocate at a thread's first access
  target_link_options(${name} PRIVATE -fno-sanitize=all LINKER:-z,nodelete LINKER:-z,now LINKER:--no-as-needed)
  target_link_libraries(${name} PRIVATE -l:libdl.so.2) # where dlsym is before glibc 2.34
  set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  add_dependencies(leakctl ${name}) # for `run`
endfunction()
leakd_sampler(leakd_sampler false)
leakd_sampler(leakd_sampler_cxx true sampler/operators.c)
