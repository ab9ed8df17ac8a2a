#include "daemon/python/pools.h"

#include <algorithm>
#include <bitset>
#include <cstring>
#include <ranges>

#include "common/text.h"
#include "daemon/python/code_object.h"
#include "daemon/python/remote_memory.h"

namespace leakd {
namespace {

constexpr uint64_t kPageBytes = 4096;
constexpr uint64_t kPoolsPerArena = 64;
constexpr uint32_t kLargestPool = 16384;

struct ArenaEntry {
  uint64_t address;  // 0 if the entry is not in use
  uint64_t first_unused_pool;
  uint32_t free_pools;
  uint32_t pools;
  uint64_t links[3];

  // One pool is lost where the arena's start is not aligned.
  bool in_use(uint32_t pool_size) const {
    return address != 0 && address % 16 == 0 && pools + 1 >= kPoolsPerArena && pools <= kPoolsPerArena &&
           first_unused_pool % pool_size == 0 && first_unused_pool - address <= kPoolsPerArena * pool_size;
  }
};

struct PoolHeader {
  uint64_t blocks_in_use;
  uint64_t first_free;
  uint64_t links[2];
  uint32_t arena;
  uint32_t size_class;
  uint32_t first_untouched;
  uint32_t last_block;
};
static_assert(sizeof(PoolHeader) == PYTHON_POOL_HEADER_BYTES);

}  // namespace

Result<Pools> Pools::open(const Target& target, const Interpreter& interpreter) {
  if (interpreter.some_pool == 0) return fail(Failure::kUnsupported, "its objects do not come from pymalloc");
  const auto mappings = target.mappings();
  if (!mappings) return std::unexpected(mappings.error());
  auto page_map = open_file("pagemap", O_RDONLY, target.proc_directory());
  if (!page_map) return std::unexpected(page_map.error());

  Pools pools(target, interpreter);
  pools.page_map_ = std::move(*page_map);
  for (const Mapping& mapping : *mappings) {
    if (mapping.writable && !mapping.shared && !mapping.path.starts_with("/dev/")) {
      pools.private_memory_.push_back({mapping.start, mapping.end});
    }
  }
  const uint64_t table = pools.find_arena_table();
  if (table == 0) return fail(Failure::kNotFound, "pymalloc's table of arenas was not found");
  pools.arenas_ = pools.read_arenas(table);
  return pools;
}

// A stray word is never followed into a device's memory or a shared file.
bool Pools::is_private_memory(uint64_t address) const {
  const auto range = std::ranges::upper_bound(private_memory_, address, {}, &AddressRange::end);
  return range != private_memory_.end() && range->contains(address);
}

// The table has no symbol in a stripped file. A pool knows its arena's index, and one of the interpreter's variables
// points to a table that has that arena at that index.
uint64_t Pools::find_arena_table() const {
  constexpr uint64_t kMostDataBytes = 64 << 20;
  const auto pool = target_.read<PoolHeader>(interpreter_.some_pool);
  if (!pool) return 0;
  const uint64_t start = interpreter_.data.start & ~uint64_t{7};
  const auto words = read_array<uint64_t>(target_, start, std::min(interpreter_.data.end - start, kMostDataBytes) / 8);
  // From the end, where the variables that start as zero are.
  for (const uint64_t word : words | std::views::reverse) {
    if (word == 0 || word % 16 != 0 || interpreter_.image.contains(word)) continue;
    const uint64_t place = word + pool->arena * sizeof(ArenaEntry);
    const auto entry = is_private_memory(place) ? target_.read<ArenaEntry>(place) : std::nullopt;
    if (entry && entry->in_use(interpreter_.layout.pool_size) &&
        AddressRange{entry->address, entry->first_unused_pool}.contains(interpreter_.some_pool)) {
      return word;
    }
  }
  return 0;
}

std::vector<AddressRange> Pools::read_arenas(uint64_t table) const {
  constexpr uint32_t kBatch = 1024;
  constexpr uint32_t kMostArenas = 1 << 20;
  const uint32_t pool_size = interpreter_.layout.pool_size;
  std::vector<AddressRange> arenas;
  // The table's length is not known. It ends where entries stop making sense, or after a long run of unused ones.
  for (uint32_t first = 0; first < kMostArenas; first += kBatch) {
    const size_t found_before = arenas.size();
    for (const auto& entry : read_array<ArenaEntry>(target_, table + first * sizeof(ArenaEntry), kBatch)) {
      if (entry.in_use(pool_size)) {
        arenas.push_back({(entry.address + pool_size - 1) / pool_size * pool_size, entry.first_unused_pool});
      } else if (entry.address != 0) {
        return arenas;
      }
    }
    if (arenas.size() == found_before) break;
  }
  return arenas;
}

// What is not copied reads as zeros.
void Pools::copy_resident(AddressRange range) {
  const auto is_resident = [](uint64_t entry) { return entry >> 63 != 0; };
  std::vector<uint64_t> pages((range.end - range.start) / kPageBytes);
  copy_.assign(pages.size() * kPageBytes / 8, 0);
  if (pread(page_map_.get(), pages.data(), pages.size() * 8, static_cast<off_t>(range.start / kPageBytes * 8)) < 0) {
    return;
  }
  for (const auto run :
       pages | std::views::chunk_by([&](auto a, auto b) { return is_resident(a) == is_resident(b); })) {
    if (!is_resident(run.front())) continue;
    const uint64_t offset = (run.begin() - pages.begin()) * kPageBytes;
    target_.read(range.start + offset,
                 std::as_writable_bytes(std::span(copy_)).subspan(offset, run.size() * kPageBytes));
  }
}

void Pools::each_object(AddressRange arena, const std::function<void(const PoolObject&)>& visit) {
  const uint32_t pool_size = interpreter_.layout.pool_size;
  copy_resident(arena);
  for (uint64_t offset = 0; offset + pool_size <= copy_.size() * 8; offset += pool_size) {
    each_object_in_pool(arena.start + offset, std::span(copy_).subspan(offset / 8, pool_size / 8), visit);
  }
}

void Pools::each_object_in_pool(uint64_t address, std::span<const uint64_t> pool,
                                const std::function<void(const PoolObject&)>& visit) {
  PoolHeader header{};
  std::memcpy(&header, pool.data(), sizeof header);
  const uint32_t size = (header.size_class + 1) * 16;
  if (static_cast<uint32_t>(header.blocks_in_use) == 0 || header.size_class >= 32 ||
      header.last_block != pool.size_bytes() - size || header.first_untouched > pool.size_bytes()) {
    return;
  }

  std::bitset<kLargestPool / 16> is_free;
  for (uint64_t offset = header.first_free - address; offset < pool.size_bytes() && !is_free[offset / 16];
       offset = pool[offset / 8] - address) {
    is_free[offset / 16] = true;
  }

  for (uint32_t block = sizeof header; block + size <= header.first_untouched; block += size) {
    if (is_free[block / 16]) continue;
    // Many blocks hold no object, but a dict's keys or a list's items. Those on a type's free list have no references.
    for (uint32_t lead = 0; lead <= 32 && lead < size; lead += 16) {
      const size_t word = (block + lead) / 8;
      const PythonType* type = is_live_reference_count(pool[word]) ? type_at(pool[word + 1]) : nullptr;
      if (type == nullptr || type->lead != lead) continue;
      visit({address + block + lead, size, type});
      break;
    }
  }
}

const PythonType* Pools::type_at(uint64_t address) {
  auto known = types_.find(address);
  if (known == types_.end()) {
    if (address % 8 != 0 || !is_private_memory(address)) return nullptr;
    known = types_.emplace(address, read_type(address)).first;
  }
  return known->second ? &*known->second : nullptr;
}

std::optional<PythonType> Pools::read_type(uint64_t address) const {
  constexpr uint64_t kManagedWeakReferences = 1 << 3;
  constexpr uint64_t kManagedDict = 1 << 4;
  constexpr uint64_t kCollected = 1 << 14;
  constexpr uint64_t kMetatype = uint64_t{1} << 31;
  const PythonOffsets& offsets = interpreter_.offsets;
  const auto flags_of = [&](uint64_t type) {
    return is_private_memory(type) ? read_pointer(target_, type + offsets.type_flags()) : 0;
  };
  const uint64_t metatype = read_pointer(target_, address + offsets.object_type);
  const uint64_t type_of_types = read_pointer(target_, interpreter_.code_type + offsets.object_type);
  const bool is_type =
      (flags_of(metatype) & kMetatype) != 0 &&
      (metatype == type_of_types || (flags_of(read_pointer(target_, metatype + offsets.object_type)) & kMetatype) != 0);
  if (!is_type) return std::nullopt;

  std::string name = printable(read_c_string(target_, read_pointer(target_, address + offsets.type_name), 256));
  if (name.empty()) return std::nullopt;
  const uint64_t flags = flags_of(address);
  const bool managed = interpreter_.minor >= 11 && (flags & (kManagedDict | kManagedWeakReferences)) != 0;
  return PythonType{std::move(name), ((flags & kCollected) != 0 ? 16U : 0U) + (managed ? 16U : 0U)};
}

}  // namespace leakd
