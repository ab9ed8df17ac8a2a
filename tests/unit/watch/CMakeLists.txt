leakd_test(watch SOURCES oom_log_test.cpp watch_test.cpp LINKS leakd_watch)
