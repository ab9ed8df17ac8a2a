leakd_test(diagnose
  SOURCES budget_and_alerts_test.cpp causes_test.cpp own_memory_test.cpp quick_trend_test.cpp trend_test.cpp
  LINKS leakd_diagnose leakd_trend_simulation)
