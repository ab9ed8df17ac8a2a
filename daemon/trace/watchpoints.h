#pragma once

#include <memory>

#include "daemon/target/target.h"
#include "daemon/trace/link_holder.h"

namespace leakd {

// Gives every thread of a process, and those that it starts later, WATCHPOINTS hardware watchpoints that run `program`
// after a write. They start off. order(index, address) moves one to 8 aligned bytes, or turns it off for address 0.
Result<std::unique_ptr<LinkHolder>> hold_watchpoints(const Target& target, int program);

}  // namespace leakd
