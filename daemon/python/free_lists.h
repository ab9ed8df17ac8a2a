#pragma once

#include "daemon/python/interpreter.h"

namespace leakd {

// Whether this block of the object allocator holds something that CPython keeps for reuse when it dies. The line that
// allocated such a block need not be the one that made the object that is in it now.
bool may_pass_through_free_list(const Target& target, const Interpreter& interpreter, uint64_t block, uint64_t size);

}  // namespace leakd
