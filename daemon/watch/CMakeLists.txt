leakd_library(watch
  SOURCES cgroups.cpp headroom.cpp identity.cpp inventory.cpp jobs.cpp left_files.cpp oom_log.cpp procfs.cpp roster.cpp
          surveyor.cpp users.cpp watcher.cpp
  LINKS leakd_common leakd_target absl::node_hash_map absl::flat_hash_map absl::hash absl::strings)
