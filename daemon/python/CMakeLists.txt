leakd_library(python
  SOURCES
    arenas.cpp code_object.cpp eval_loop.cpp frame_reader.cpp free_lists.cpp frontier.cpp interpreter.cpp
    line_table.cpp object_ages.cpp object_shares.cpp offsets.cpp operation.cpp origin.cpp owned_blocks.cpp pools.cpp
    python_stacks.cpp remote_walk.cpp source_files.cpp thread_slot.cpp type_census.cpp
  LINKS leakd_stacks absl::flat_hash_map absl::flat_hash_set absl::node_hash_map absl::strings ${ZYDIS_LIBRARY})
