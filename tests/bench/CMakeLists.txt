add_subdirectory(trend)
leakd_benchmark(ledger SOURCES ledger_bench.cpp LINKS leakd_ledger benchmark::benchmark)
leakd_benchmark(floor SOURCES floor_bench.cpp LINKS leakd_trace)
