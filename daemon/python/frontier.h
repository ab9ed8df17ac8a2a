#pragma once

#include <cstdint>
#include <optional>
#include <random>

#include "daemon/python/object_growth.h"

namespace leakd {

// Picks, at random, a block that is free now and that the growth of `kind` should reach within `horizon`. Returns where
// an object in it would start. It is a guess: the pool may go to another size, or never be used.
std::optional<uint64_t> pick_future_object(const Target& target, const Interpreter& interpreter,
                                           const ObjectGrowth& growth, const ObjectKind& kind, Seconds horizon,
                                           std::mt19937_64& random);

}  // namespace leakd
