leakd_library(watch
  SOURCES cgroups.cpp headroom.cpp identity.cpp jobs.cpp oom_log.cpp procfs.cpp roster.cpp users.cpp watcher.cpp
  LINKS leakd_common absl::flat_hash_map absl::hash absl::strings)
