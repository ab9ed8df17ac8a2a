find_package(ZLIB REQUIRED)

# What is in worker/ runs only in confined processes.
leakd_library(parsers
  SOURCES
    elf_summary.cpp worker/debug_files.cpp worker/debug_info.cpp worker/downloader.cpp worker/elf_lookup.cpp
    worker/elf_reader.cpp worker/frame_tables.cpp worker/function_name.cpp worker/function_symbols.cpp
    worker/module_names.cpp worker/nursery.cpp worker/opener.cpp worker/parser.cpp worker/section_copy.cpp
  LINKS leakd_sandbox absl::cleanup absl::flat_hash_map absl::inlined_vector PkgConfig::dw ZLIB::ZLIB)

leakd_library(stacks
  SOURCES
    call_frame_table.cpp dwarf_expression.cpp elf_file.cpp job_files.cpp modules.cpp origin.cpp scratch_space.cpp
    symbolizer.cpp unwinder.cpp worker.cpp worker_process.cpp
  LINKS leakd_parsers absl::node_hash_map ${ZYDIS_LIBRARY})
