# Apart, as it needs neither a kernel nor a clock.
leakd_library(verdict
  SOURCES account.cpp case_file.cpp explanation.cpp focus.cpp stocks.cpp
  LINKS leakd_diagnose absl::btree absl::flat_hash_set)

leakd_library(engine
  SOURCES account_desk.cpp account_monitor.cpp alert_desk.cpp analyst.cpp capture.cpp cause_study.cpp census_pair.cpp
          dispatcher.cpp holdings.cpp library_scout.cpp life_study.cpp messages.cpp profile.cpp registry.cpp
          sampler_monitor.cpp stack_names.cpp
  LINKS leakd_causes leakd_census leakd_config leakd_nvml leakd_proto leakd_trace leakd_verdict leakd_watch absl::btree)

# What the API asks of the engine.
leakd_library(answers
  SOURCES checks.cpp chronicler.cpp engine.cpp engine_answers.cpp listings.cpp meters.cpp rows.cpp selection.cpp series.cpp
          sampler_desk.cpp
  LINKS leakd_engine leakd_post_mortem leakd_store)
leakd_library(post_mortem SOURCES post_mortem.cpp LINKS leakd_common leakd_proto)
