#include "daemon/trace/sampler_library.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "bpf/events.h"
#include "daemon/python/remote_memory.h"

namespace leakd {

Result<uint64_t> find_sampler_header(const Target& target) {
  constexpr uint64_t kMostDataBytes = 64 << 10;
  constexpr int kVersionBits = 8;
  const auto is_its_data = [](const Mapping& mapping) { return mapping.writable && is_sampler(mapping.path); };
  const auto mappings = target.mappings().value_or({});
  for (const Mapping& data : mappings | std::views::filter(is_its_data) | std::views::take(4)) {
    const size_t places = std::min(data.end - data.start, kMostDataBytes) / sizeof(sampler_header);
    for (const auto [index, header] : std::views::enumerate(read_array<sampler_header>(target, data.start, places))) {
      if (header.magic == SAMPLER_MAGIC) return data.start + index * sizeof header;
      if (header.magic << kVersionBits == SAMPLER_MAGIC << kVersionBits) {
        return fail(Failure::kUnsupported, "its sampler is from another version of leakd; restart it with this one's");
      }
    }
  }
  return fail(Failure::kNotFound, "it has no sampler");
}

std::optional<Block> block_of(uint64_t facts) {
  const auto told = std::bit_cast<sampler_facts>(facts);
  const uint64_t size = told.size;
  if (size == 0 || (told.python_object != 0 && size > PYTHON_BLOCK_BYTES)) return std::nullopt;
  const double intervals = static_cast<double>(size) / int{SAMPLER_INTERVAL};
  const double chance = -std::expm1(-intervals) * std::min(1.0, std::ldexp(std::max(intervals, 1.0), -told.thinning));
  // As glibc rounds. Other allocators differ by little.
  const uint64_t footprint = (told.python_object != 0 ? size + 15 : std::max<uint64_t>(size + 23, 32)) & ~15UL;
  return Block{.size = size,
               .footprint = footprint,
               .weight = static_cast<float>(1 / chance),
               .size_class = size_class_of(told.python_object != 0 ? HEAP_PYTHON : HEAP_MALLOC, footprint),
               .site = static_cast<uint32_t>(told.site)};
}

std::optional<absl::flat_hash_map<uint64_t, Block>> read_samples(const Target& target, const sampler_header& header) {
  const size_t count = std::min<uint64_t>(header.slots_in_use, SAMPLER_SLOTS);
  const auto slots = read_array<sampler_slot>(target, header.slots, count);
  if (slots.size() != count) return std::nullopt;
  absl::flat_hash_map<uint64_t, Block> samples;
  for (const auto [address, facts] : slots) {
    if (const auto block = block_of(facts); block && address != 0) samples[address] = *block;
  }
  return samples;
}

uint64_t pool_of_sample(uint64_t address) {
  const uint64_t device_plus_one = address >> SAMPLER_POOL_SHIFT;
  return device_plus_one == 0 ? 0 : pool_key(POOL_TORCH, device_plus_one - 1);
}

}  // namespace leakd
