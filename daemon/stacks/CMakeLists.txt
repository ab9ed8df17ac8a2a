leakd_library(stacks
  SOURCES elf_file.cpp elf_lookup.cpp modules.cpp
  LINKS leakd_target absl::flat_hash_map absl::node_hash_map)
