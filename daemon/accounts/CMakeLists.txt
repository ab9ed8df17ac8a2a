leakd_library(accounts SOURCES cuda_ledger.cpp device_names.cpp stack_histories.cpp
  LINKS leakd_diagnose leakd_ledger absl::btree)
