#pragma once

#include <string>
#include <vector>

#include "common/address_range.h"
#include "daemon/stacks/modules.h"

namespace leakd {

// The heap allocators that a program has, and where their code is. What that code maps is an arena, whose memory
// is counted block by block.
class AllocatorCode {
 public:
  void add_allocator(std::string name, bool headerless);
  void add_code(uint32_t module, AddressRange range);

  bool holds(CodeAddress frame) const;

  // If not, some heap lies in plain anonymous mappings, and its blocks have no header that leakd reads.
  bool only_glibc() const { return only_glibc_; }
  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
  bool only_glibc_ = true;
  std::map<uint32_t, std::vector<AddressRange>> ranges_;  // by module
};

}  // namespace leakd
