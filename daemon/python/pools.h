// Reads the objects in pymalloc's pools while the job runs. Anything read may be torn, so all of it is checked.
#pragma once

#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/python/arenas.h"
#include "daemon/python/interpreter.h"

namespace leakd {

struct PythonType {
  uint64_t address;
  std::string name;
  uint32_t lead;  // the bytes of a block that come before the object
};

// A block that is in use.
struct PoolBlock {
  uint64_t address;
  std::span<const uint64_t> words;
  const PythonType* type;  // null if it holds no live object, but a dict's keys or a list's items, say
};

class Pools {
 public:
  using Visitor = std::function<void(const PoolBlock&)>;

  Pools(const Target& target, const Interpreter& interpreter) : target_(target), interpreter_(interpreter) {}

  // The arenas as they are now. Call it before the rest.
  Result<std::vector<Arena>> look();

  // In order of address. Pages that are not in RAM are left alone.
  void each_block(const Arena& arena, const Visitor& visit, const std::function<bool(uint64_t pool)>& wanted = {});

  uint64_t arena_table() const { return arena_table_; }
  // The head of the list of pools with room for the smallest size; the others follow. 0 until a pool has shown it.
  uint64_t first_list_head() const { return first_list_head_; }

 private:
  bool is_private_memory(uint64_t address) const;
  uint64_t find_arena_table() const;
  void copy_pages(AddressRange range, const std::function<bool(uint64_t pool)>& wanted);
  void each_block_in_pool(uint64_t address, std::span<const uint64_t> pool, const Visitor& visit);
  const PythonType* type_in(std::span<const uint64_t> block);
  std::optional<PythonType> read_type(uint64_t address) const;

  const Target& target_;
  const Interpreter& interpreter_;
  Fd page_map_;
  std::vector<AddressRange> private_memory_;
  uint64_t arena_table_ = 0;
  uint64_t first_list_head_ = 0;
  std::vector<uint64_t> copy_;
  absl::node_hash_map<uint64_t, std::optional<PythonType>> types_;
};

}  // namespace leakd
