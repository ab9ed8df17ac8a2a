#pragma once

#include <optional>
#include <string>

#include "daemon/stacks/worker/elf_reader.h"
#include "daemon/stacks/worker/supplier.h"

namespace leakd {

struct DebugFile {
  std::string path;
  ElfReader elf;
};

// The file that a module's debug information was moved to. It is sought by build id and by .gnu_debuglink in the job's
// root, then by build id on the host, then on the servers in $DEBUGINFOD_URLS. One from another build is never taken.
std::optional<DebugFile> find_debug_file(const std::string& module_path, const ElfReader& module, Supplier& files);

// The file into which dwz moved what `debug` shares with others.
std::optional<DebugFile> find_shared_debug_file(const std::string& debug_path, const ElfReader& debug, Supplier& files);

}  // namespace leakd
