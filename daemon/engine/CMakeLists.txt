# Apart, as it needs neither a kernel nor a clock.
leakd_library(verdict SOURCES case_file.cpp explanation.cpp LINKS leakd_diagnose)

leakd_library(engine
  SOURCES alert_desk.cpp analyst.cpp capture.cpp census_pair.cpp dispatcher.cpp engine.cpp messages.cpp registry.cpp
          stack_names.cpp
  LINKS leakd_census leakd_config leakd_proto leakd_trace leakd_verdict leakd_watch absl::btree)
