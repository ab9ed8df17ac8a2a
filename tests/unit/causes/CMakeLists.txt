leakd_test(causes SOURCES ledgers_test.cpp LINKS leakd_regions)
