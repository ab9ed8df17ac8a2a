#pragma once

#include <cstddef>
#include <span>

#include "bpf/events.h"

namespace leakd {

struct SiteChoice {
  size_t offset = 0;  // from the function's entry
  bool emulated = false;

  bool operator==(const SiteChoice&) const = default;
};

// The kernel emulates a few x86-64 instructions and single-steps the rest, at up to ten times the cost. This finds
// the first emulated one that each call reaches exactly once, with the stack pointer and the arguments that `spec`
// reads as they were at the entry. Failing that, it gives the entry. `function` is the function's code.
SiteChoice choose_site(std::span<const std::byte> function, const probe_spec& spec);

}  // namespace leakd
