leakd_test(store SOURCES store_test.cpp LINKS leakd_store)
