leakd_test(verdict SOURCES case_file_test.cpp LINKS leakd_verdict)
