#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/seconds.h"
#include "daemon/python/interpreter.h"

namespace leakd {

// The live objects in pymalloc's pools: those of up to 512 bytes.
struct TypeCensus {
  using Counts = std::map<std::string, int64_t>;  // by the type's name

  // By address. An arena has no counts if time ran out before its turn.
  std::map<uint64_t, std::optional<Counts>> arenas;
};

struct GrowingType {
  std::string name;
  double objects_per_second;
};

// The job is neither stopped nor probed, and pages that are not in RAM are not touched.
Result<TypeCensus> take_type_census(const Target& target, const Interpreter& interpreter, Seconds limit);

// Fastest first, without those that gained only a few objects.
std::vector<GrowingType> growing_types(const TypeCensus& before, const TypeCensus& after, Seconds apart);

}  // namespace leakd
