#include "daemon/trace/allocator_code.h"

#include <algorithm>

namespace leakd {

void AllocatorCode::add_allocator(std::string name, bool headerless) {
  only_glibc_ &= !headerless;
  if (!std::ranges::contains(names_, name)) names_.push_back(std::move(name));
}

void AllocatorCode::add_code(uint32_t module, AddressRange range) {
  auto& ranges = ranges_[module];
  if (!ranges.empty() && range.start >= ranges.back().start && range.start <= ranges.back().end) {
    ranges.back().end = std::max(ranges.back().end, range.end);
  } else {
    ranges.push_back(range);
  }
}

bool AllocatorCode::holds(CodeAddress frame) const {
  const auto found = ranges_.find(frame.module);
  return found != ranges_.end() &&
         std::ranges::any_of(found->second, [&](const AddressRange& range) { return range.contains(frame.address); });
}

}  // namespace leakd
