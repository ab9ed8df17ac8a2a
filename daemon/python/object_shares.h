// Divides the growth of small objects among the stacks that were seen to make them. Pure.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "daemon/python/object_growth.h"

namespace leakd {

// An object that was watched from its birth.
struct WatchedObject {
  uint32_t stack;
  uint64_t type;
  uint32_t block_size;
  Seconds age;  // that it was seen to reach
  BlockSizes owned_sizes;
};

struct ObjectShare {
  std::vector<double> bytes;  // gained by each of ObjectGrowth::times
  double objects = 0;         // gained in all
  double of_arrays = 0;       // its share of the NumPy arrays that were gained
};

// Null if that kind has not gained.
const ObjectKind* kind_of(const WatchedObject& object, const ObjectGrowth& growth);

// Whether it got old enough to stand for the growth.
bool is_proven(const WatchedObject& object, const ObjectGrowth& growth);

// By stack. Growth that no proven object stands for goes to nobody.
std::map<uint32_t, ObjectShare> share_growth(const ObjectGrowth& growth, std::span<const WatchedObject> objects);

}  // namespace leakd
