#pragma once

#include "daemon/engine/sampled.h"
#include "daemon/engine/stack_names.h"
#include "daemon/ledger/life_ledger.h"

namespace leakd {

// Sums a stock by the user's line, and keeps the heaviest lines. One is ambiguous if `doubtful` stacks hold much of it.
Holdings name_holders(const HeapStock& stock, StackNames& names, const absl::flat_hash_set<StackId>& doubtful);

}  // namespace leakd
