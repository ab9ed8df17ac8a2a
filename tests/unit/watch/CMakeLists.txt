leakd_test(watch SOURCES watch_test.cpp LINKS leakd_watch)
