#include "daemon/python/object_shares.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <string_view>

namespace leakd {
namespace {

constexpr size_t kLeastProven = 4;
constexpr double kMostPartBytesPerObject = 1024;

using Series = std::vector<double>;

void add_scaled(Series& sum, const auto& series, double scale) {
  sum.resize(series.size());
  for (auto [total, value] : std::views::zip(sum, series)) total += scale * value;
}

bool may_have_parts(const PythonType& type) {
  constexpr std::array<std::string_view, 7> kWhole = {"str",   "int",   "float",        "complex",
                                                      "bytes", "tuple", "numpy.ndarray"};
  return !std::ranges::contains(kWhole, type.name);
}

// The growth of one type, over all its sizes.
struct TypeGrowth {
  const PythonType* type = nullptr;
  Series bytes;
  double objects = 0;
  std::vector<uint32_t> stacks;  // one for each proven object
  double doubted = 0;            // objects as old, which own blocks that may be a queue's
};

// A block does not say whose part it is, so the objects that may have parts get equal amounts.
void add_parts(const ObjectGrowth& growth, std::map<uint64_t, TypeGrowth>& types) {
  Series parts;
  double owners = 0;
  for (const ObjectKind& kind : growth.kinds) {
    if (!kind.type) add_scaled(parts, kind.gained, kind.block_size);
    if (kind.type && may_have_parts(*kind.type)) owners += kind.gained.back();
  }
  if (parts.empty()) return;
  owners = std::max(owners, parts.back() / kMostPartBytesPerObject);
  for (TypeGrowth& type : types | std::views::values) {
    if (may_have_parts(*type.type)) add_scaled(type.bytes, parts, type.objects / owners);
  }
}

}  // namespace

const ObjectKind* kind_of(const WatchedObject& object, const ObjectGrowth& growth) {
  const auto kind = std::ranges::find_if(growth.kinds, [&](const ObjectKind& other) {
    return other.type && other.type->address == object.type && other.block_size == object.block_size;
  });
  return kind == growth.kinds.end() ? nullptr : &*kind;
}

bool is_proven(const WatchedObject& object, const ObjectGrowth& growth) {
  const ObjectKind* kind = kind_of(object, growth);
  const auto has_reached = [&](std::optional<Seconds> age) { return age && object.age >= *age; };
  if (kind == nullptr || !has_reached(kind->proving_age)) return false;
  return std::ranges::all_of(std::views::iota(0U, kBlockSizes), [&](uint32_t size) {
    return !object.owned_sizes[size] || has_reached(kind->proving_age_by_owned_size[size]);
  });
}

std::map<uint32_t, ObjectShare> share_growth(const ObjectGrowth& growth, std::span<const WatchedObject> objects) {
  std::map<uint64_t, TypeGrowth> types;
  for (const ObjectKind& kind : growth.kinds) {
    if (!kind.type || !kind.proving_age) continue;
    TypeGrowth& type = types[kind.type->address];
    type.type = &*kind.type;
    type.objects += kind.gained.back();
    add_scaled(type.bytes, kind.gained, kind.block_size);
  }
  add_parts(growth, types);

  size_t proven = 0;
  for (const WatchedObject& object : objects) {
    if (is_proven(object, growth)) {
      types.at(object.type).stacks.push_back(object.stack);
      ++proven;
    } else if (is_proven({.type = object.type, .block_size = object.block_size, .age = object.age}, growth)) {
      ++types.at(object.type).doubted;
    }
  }
  if (proven < kLeastProven) return {};

  std::map<uint32_t, ObjectShare> shares;
  for (const TypeGrowth& type : types | std::views::values) {
    // Half a sample is held back for the lines that no sample has met.
    const double each = 1 / (static_cast<double>(type.stacks.size()) + type.doubted + 0.5);
    for (const uint32_t stack : type.stacks) {
      // One of a queue's entries can reach the proving age while the job is held up.
      if (type.stacks.size() > 1 && std::ranges::count(type.stacks, stack) == 1) continue;
      ObjectShare& share = shares[stack];
      add_scaled(share.bytes, type.bytes, each);
      share.objects += each * type.objects;
      if (type.type->name == "numpy.ndarray") share.of_arrays += each;
    }
  }
  return shares;
}

}  // namespace leakd
