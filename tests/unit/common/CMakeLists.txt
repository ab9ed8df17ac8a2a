leakd_test(units SOURCES units_test.cpp LINKS leakd_common)
