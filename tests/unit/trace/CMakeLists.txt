leakd_test(trace SOURCES probe_site_test.cpp profiler_race_test.cpp LINKS leakd_trace)
