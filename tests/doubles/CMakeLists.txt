# Test doubles of NVIDIA's libraries and of PyTorch's pool, under the real files' names. See tests/harness/gpu.py.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_custom_target(gpu_doubles)

# gpu_double(NAME FILE SOURCE...) makes the target NAME_double. Like the real ones, it has no source lines, and each of
# its entries has code of its own.
function(gpu_double name file)
  if(file MATCHES "\\.a$")
    add_library(${name}_double STATIC ${ARGN})
  else()
    add_library(${name}_double SHARED ${ARGN})
  endif()
  set_target_properties(${name}_double PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file} POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(${name}_double PRIVATE leakd_cuda_options)
  target_compile_options(${name}_double PRIVATE -O2 -g0 -fno-ipa-icf -Wno-unused-parameter)
  add_dependencies(gpu_doubles ${name}_double)
endfunction()

gpu_double(cuda libcuda.so.1
  cuda_double/state.c cuda_double/contexts.c cuda_double/memory.c cuda_double/pools.c cuda_double/virtual_memory.c
  cuda_double/graphs.c)
gpu_double(cudart libcudart.so.13 cudart_double.c)
gpu_double(cudart_static libcudart_static.a cudart_double.c)
gpu_double(cupti libcupti.so.13 cupti_double.c)
gpu_double(nvml libnvidia-ml.so.1 nvml_double.c)
gpu_double(old_nvml libnvidia-ml-old.so.1 nvml_double.c)
gpu_double(c10 libc10.so c10_double.c)

target_compile_options(cudart_double PRIVATE -fno-optimize-sibling-calls) # the real one calls the driver, and returns
target_compile_definitions(old_nvml_double PRIVATE OLD_DRIVER)
target_link_libraries(cupti_double PRIVATE cuda_double)
target_link_libraries(c10_double PRIVATE cuda_double)
