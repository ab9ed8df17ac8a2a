leakd_library(diagnose
  SOURCES alert_state.cpp budget.cpp exhaustion.cpp fragmentation.cpp history.cpp quick_trend.cpp staircase.cpp
          trend.cpp troughs.cpp
  LINKS leakd_common)
