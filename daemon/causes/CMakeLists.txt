# Apart, as it needs neither a kernel nor a clock.
leakd_library(regions SOURCES region_ledger.cpp shared_ledger.cpp LINKS leakd_ledger absl::btree)

leakd_library(causes
  SOURCES act_probes.cpp allocator_frames.cpp arena_readings.cpp cause_recorder.cpp
  LINKS leakd_census leakd_diagnose leakd_regions leakd_trace leakd_watch)
