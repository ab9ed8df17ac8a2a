cmake_minimum_required(VERSION 4.4)
project(leakd VERSION 0.1.0 DESCRIPTION "Names the line that leaks in a running job" LANGUAGES C CXX)

option(LEAKD_FUZZ "Build the fuzzers, with Clang" OFF)
if(NOT LEAKD_FUZZ AND (NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16))
  message(FATAL_ERROR "leakd needs GCC 16, and found ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Most of a file's compile time goes on templates that its neighbours use too. Each target is one unit, which is
# four times faster, so file-local names must be unique within a target.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/Dependencies.cmake)
include(cmake/CudaHeaders.cmake)
include(cmake/Targets.cmake)
enable_testing()

add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(bpf)
add_subdirectory(daemon)
add_subdirectory(client)
add_subdirectory(agent)
add_subdirectory(tests)

include(cmake/Packaging.cmake)
