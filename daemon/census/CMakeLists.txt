leakd_library(census
  SOURCES chunk_walk.cpp glibc_layout.cpp growing_sizes.cpp heap_census.cpp resident_memory.cpp tally.cpp
  LINKS leakd_target absl::flat_hash_map absl::strings)
