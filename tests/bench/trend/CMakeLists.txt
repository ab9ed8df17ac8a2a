leakd_library(trend_simulation SOURCES series.cpp trial.cpp LINKS leakd_diagnose)
leakd_benchmark(trend SOURCES main.cpp LINKS leakd_trend_simulation)
