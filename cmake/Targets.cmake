# What every C++ target of the project shares.
add_library(leakd_options INTERFACE)
target_include_directories(leakd_options INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(leakd_options SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(leakd_options INTERFACE LEAKD_VERSION="${PROJECT_VERSION}")
# Debian's Abseil includes <ciso646>, which GCC 16 answers with a #warning.
# GCC takes the sources of a unity build for headers, where file-local types in members would be a mistake.
target_compile_options(leakd_options INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-cpp -Wno-subobject-linkage -pthread)
# The programs must run where GCC 16 is not installed.
target_link_options(leakd_options INTERFACE -static-libstdc++ -static-libgcc LINKER:--as-needed)

# leakd_target(TARGET LIBRARY...) gives a C++ target those options, the precompiled headers and its libraries.
function(leakd_target target)
  target_link_libraries(${target} PUBLIC ${ARGN} leakd_precompiled)
  target_precompile_headers(${target} REUSE_FROM leakd_precompiled)
endfunction()

# leakd_runs_once(TARGET): code that reads options or settings takes far longer to optimise than to run.
function(leakd_runs_once target)
  target_compile_options(${target} PRIVATE -Og)
  set_target_properties(${target} PROPERTIES PCH_WARN_INVALID OFF) # at that level GCC reads the headers instead
endfunction()

# leakd_library(NAME SOURCES ... [LINKS ...]) makes the static library leakd_NAME.
function(leakd_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS")
  add_library(leakd_${name} STATIC ${arg_SOURCES})
  leakd_target(leakd_${name} ${arg_LINKS})
endfunction()

# leakd_test(NAME SOURCES ... LINKS ...) makes the GoogleTest program NAME_test, which CTest runs.
function(leakd_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_LINKS} leakd_test_main)
  target_precompile_headers(${name}_test REUSE_FROM leakd_test_main)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

# leakd_benchmark(NAME SOURCES ... LINKS ...) makes NAME_bench, which tools/bench runs.
function(leakd_benchmark name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS")
  add_executable(${name}_bench ${arg_SOURCES})
  leakd_target(${name}_bench ${arg_LINKS})
  set_target_properties(${name}_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endfunction()
