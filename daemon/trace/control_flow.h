#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "bpf/events.h"
#include "common/address_range.h"

namespace leakd {

// Some of the x86-64 code at an address: at least a few instructions, or nothing where there is no code.
using CodeReader = std::function<std::span<const std::byte>(uint64_t address)>;

// The code that some functions run in their own frames: their bodies, and all that they reach by direct jumps.
class ControlFlow {
 public:
  // It does not enter the functions at `others`.
  ControlFlow(const CodeReader& read, std::span<const AddressRange> functions, const std::set<uint64_t>& others = {});

  std::vector<AddressRange> code() const;  // in order

  // An exception that meets a return probe kills the job. Probes at these addresses see each return and leave the
  // stack alone. A `ret` is single-stepped, so the branches that lead to it stand in for it where they can: the
  // result must be in a register by then, and no other probe may have `taken` them. With `only_returns` none do.
  std::map<uint64_t, exit_spec> exits(const std::set<uint64_t>& taken, bool only_returns = false) const;

 private:
  // A branch that leads to a run if its condition holds.
  struct Way {
    uint64_t branch;
    uint8_t condition;

    bool operator==(const Way&) const = default;
  };

  // Straight code, up to and with the first call, jump or return.
  struct Run {
    uint64_t end = 0;
    std::optional<uint64_t> return_at;
    std::optional<exit_spec> result;  // how to read the call at the run's start, if it returns and that can be done
    std::vector<Way> ways;
    bool entered_otherwise = false;  // as after a call
  };

  void enter(uint64_t address, std::optional<Way> way);
  void trace(uint64_t start, std::span<const std::byte> code);

  std::map<uint64_t, Run> runs_;  // by start
  std::vector<uint64_t> untraced_;
  std::set<uint64_t> others_;
  std::set<uint64_t> ends_;  // of the functions
  bool has_jump_table_ = false;
};

// Whether a function only jumps on to one of `functions`, or to another by name, as through the PLT.
bool only_forwards(const CodeReader& read, uint64_t address, const std::set<uint64_t>& functions);

}  // namespace leakd
