# The CUDA Toolkit's headers are optional: the CUPTI library and the GPU doubles need them, and the daemon does not.
# tools/test installs NVIDIA's wheels of them. The globs configure anew when those appear.
file(GLOB wheel_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/build/venvs/cuda/lib/*/site-packages/nvidia/*/include/cupti.h)
file(GLOB toolkit_headers /usr/local/cuda/include/cupti.h /usr/local/cuda/extras/CUPTI/include/cupti.h)
set(cupti_headers ${wheel_headers} ${toolkit_headers})
if(NOT cupti_headers)
  message(STATUS "No CUDA headers: the CUPTI library and the GPU doubles are not built")
  return()
endif()
list(GET cupti_headers 0 cupti_header)
cmake_path(GET cupti_header PARENT_PATH cupti_folder)

# What the C libraries that include them share. They get no C++ runtime.
add_library(leakd_cuda_options INTERFACE)
target_include_directories(leakd_cuda_options INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(leakd_cuda_options SYSTEM INTERFACE ${cupti_folder})
if(NOT wheel_headers)
  target_include_directories(leakd_cuda_options SYSTEM INTERFACE /usr/local/cuda/include)
endif()
target_compile_definitions(leakd_cuda_options INTERFACE $<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)
target_compile_options(leakd_cuda_options INTERFACE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
