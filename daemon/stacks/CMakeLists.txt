find_package(ZLIB REQUIRED)

leakd_library(stacks
  SOURCES
    call_frame_table.cpp debug_files.cpp debug_info.cpp dwarf_expression.cpp elf_file.cpp elf_lookup.cpp
    function_name.cpp function_symbols.cpp job_files.cpp modules.cpp origin.cpp section_copy.cpp
    symbolizer.cpp unwinder.cpp
  LINKS
    leakd_target absl::cleanup absl::flat_hash_map absl::inlined_vector absl::node_hash_map PkgConfig::dw ZLIB::ZLIB
    ${ZYDIS_LIBRARY})
