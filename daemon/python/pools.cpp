#include "daemon/python/pools.h"

#include <algorithm>
#include <bitset>
#include <cstring>
#include <ranges>

#include "common/text.h"
#include "daemon/python/remote_memory.h"

namespace leakd {
namespace {

constexpr uint64_t kPageBytes = 4096;
constexpr uint32_t kLargestPool = 16384;

}  // namespace

Result<std::vector<Arena>> Pools::look() {
  if (interpreter_.some_pool == 0) return fail(Failure::kUnsupported, "its objects do not come from pymalloc");
  const auto mappings = target_.mappings();
  if (!mappings) return std::unexpected(mappings.error());
  auto page_map = open_file("pagemap", O_RDONLY, target_.proc_directory());
  if (!page_map) return std::unexpected(page_map.error());
  page_map_ = std::move(*page_map);

  private_memory_.clear();
  for (const Mapping& mapping : *mappings) {
    if (mapping.writable && !mapping.shared && !mapping.path.starts_with("/dev/")) {
      private_memory_.push_back({mapping.start, mapping.end});
    }
  }
  arena_table_ = find_arena_table();
  if (arena_table_ == 0) return fail(Failure::kNotFound, "pymalloc's table of arenas was not found");
  return read_arenas(target_, arena_table_, interpreter_.pool_size);
}

// A stray word is never followed into a device's memory or a shared file.
bool Pools::is_private_memory(uint64_t address) const {
  const auto range = std::ranges::upper_bound(private_memory_, address, {}, &AddressRange::end);
  return range != private_memory_.end() && range->contains(address);
}

// The table moves as it grows, and has no symbol in a stripped file. A pool knows its arena's index, and one of the
// interpreter's variables points to a table that has that arena at that index.
uint64_t Pools::find_arena_table() const {
  constexpr uint64_t kMostDataBytes = 64 << 20;
  const uint32_t pool_size = interpreter_.pool_size;
  const auto pool = target_.read<PoolHeader>(interpreter_.some_pool);
  if (!pool) return 0;
  const auto is_table = [&](uint64_t word) {
    if (word == 0 || word % 16 != 0 || interpreter_.image.contains(word)) return false;
    const uint64_t place = word + pool->arena * sizeof(Arena);
    const auto arena = is_private_memory(place) ? target_.read<Arena>(place) : std::nullopt;
    return arena && arena->is_sound(pool_size) && arena->used(pool_size).contains(interpreter_.some_pool);
  };
  const uint64_t start = interpreter_.data.start & ~uint64_t{7};
  const auto words = read_array<uint64_t>(target_, start, std::min(interpreter_.data.end - start, kMostDataBytes) / 8);
  if (std::ranges::contains(words, arena_table_) && is_table(arena_table_)) return arena_table_;
  // From the end, where the variables that start as zero are.
  const auto found = std::ranges::find_last_if(words, is_table);
  return found.empty() ? 0 : found.front();
}

// What is not copied reads as zeros.
void Pools::copy_pages(AddressRange range, const std::function<bool(uint64_t pool)>& wanted) {
  constexpr uint64_t kResident = uint64_t{1} << 63;
  const uint64_t pool_size = interpreter_.pool_size;
  std::vector<uint64_t> pages((range.end - range.start) / kPageBytes);
  copy_.assign(pages.size() * kPageBytes / 8, 0);
  if (pread(page_map_.get(), pages.data(), pages.size() * 8, static_cast<off_t>(range.start / kPageBytes * 8)) < 0) {
    return;
  }
  for (auto [index, page] : std::views::enumerate(pages)) {
    page &= !wanted || wanted((range.start + index * kPageBytes) & ~(pool_size - 1)) ? kResident : 0;
  }
  for (const auto run : pages | std::views::chunk_by(std::equal_to())) {
    if (run.front() == 0) continue;
    const uint64_t offset = (run.begin() - pages.begin()) * kPageBytes;
    target_.read(range.start + offset,
                 std::as_writable_bytes(std::span(copy_)).subspan(offset, run.size() * kPageBytes));
  }
}

void Pools::each_block(const Arena& arena, const Visitor& visit, const std::function<bool(uint64_t pool)>& wanted) {
  const uint32_t pool_size = interpreter_.pool_size;
  const AddressRange used = arena.used(pool_size);
  copy_pages(used, wanted);
  for (uint64_t offset = 0; offset + pool_size <= copy_.size() * 8; offset += pool_size) {
    each_block_in_pool(used.start + offset, std::span(copy_).subspan(offset / 8, pool_size / 8), visit);
  }
}

void Pools::each_block_in_pool(uint64_t address, std::span<const uint64_t> pool, const Visitor& visit) {
  PoolHeader header{};
  std::memcpy(&header, pool.data(), sizeof header);
  if (!header.is_in_use(pool.size_bytes())) return;
  // The lists' heads are variables of the interpreter, 16 bytes apart.
  if (interpreter_.data.contains(header.previous))
    first_list_head_ = header.previous - uint64_t{16} * header.size_class;

  std::bitset<kLargestPool / 16> is_free;
  for (const uint32_t offset : freed_blocks(address, pool)) is_free[offset / 16] = true;
  const uint32_t size = header.block_size();
  for (uint32_t offset = sizeof header; offset + size <= header.first_untouched; offset += size) {
    if (is_free[offset / 16]) continue;
    const auto words = pool.subspan(offset / 8, size / 8);
    visit({address + offset, words, type_in(words)});
  }
}

// An object on its type's free list has no references.
const PythonType* Pools::type_in(std::span<const uint64_t> block) {
  for (uint32_t lead = 0; lead <= 32 && lead < block.size_bytes(); lead += 16) {
    const uint64_t address = block[lead / 8 + 1];
    if (!python_is_live(block[lead / 8]) || address % 8 != 0) continue;
    auto known = types_.find(address);
    if (known == types_.end()) {
      if (!is_private_memory(address)) continue;
      known = types_.emplace(address, read_type(address)).first;
    }
    if (known->second && known->second->lead == lead) return &*known->second;
  }
  return nullptr;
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
  return PythonType{address, std::move(name), ((flags & kCollected) != 0 ? 16U : 0U) + (managed ? 16U : 0U)};
}

}  // namespace leakd
