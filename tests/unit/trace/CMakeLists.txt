leakd_test(trace SOURCES control_flow_test.cpp probe_site_test.cpp profiler_race_test.cpp LINKS leakd_trace)
