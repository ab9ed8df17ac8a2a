#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/address_range.h"
#include "daemon/python/offsets.h"
#include "daemon/stacks/modules.h"
#include "daemon/target/target.h"

namespace leakd {

// A running CPython. Plain numbers are addresses in its process.
struct Interpreter : PythonBuild {
  std::string version;   // such as "3.12" or "3.14t"
  bool objects = false;  // its small objects can be traced to their lines

  uint32_t module = kNoModule;  // the program or library that holds the interpreter
  AddressRange image;           // all of that module
  AddressRange data;            // its variables
  uint64_t code_type = 0;
  uint64_t some_pool = 0;  // one of pymalloc's, or 0
  uint32_t pool_size = 0;
};

// Nothing if the process is not Python. An error, worded as a note for a report, if it is one that cannot be read.
Result<std::optional<Interpreter>> find_interpreter(const Target& target, const ModuleTable& modules,
                                                    const Layout& layout);

}  // namespace leakd
