#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "bpf/events.h"

namespace leakd {

struct SiteChoice {
  size_t offset = 0;  // from the function's entry
  bool emulated = false;
  std::array<uint8_t, 7> moved{};  // for each argument that has left its register, the argument whose it has taken

  // The spec that reads the call at this site.
  probe_spec adapt(probe_spec spec) const;

  bool operator==(const SiteChoice&) const = default;
};

// The kernel emulates a few x86-64 instructions and single-steps the rest, at up to ten times the cost. This finds
// the first emulated one that each call reaches exactly once, with the stack pointer as at the entry, and the arguments
// that `spec` reads still in registers. Failing that, it gives the entry. `function` is the function's code.
SiteChoice choose_site(std::span<const std::byte> function, const probe_spec& spec);

}  // namespace leakd
