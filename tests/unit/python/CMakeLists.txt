leakd_test(python SOURCES parked_job.cpp python_test.cpp LINKS leakd_python)
target_compile_definitions(python_test PRIVATE PARKED_SCRIPT="${PROJECT_SOURCE_DIR}/tests/workloads/python_stacks/parked.py")
