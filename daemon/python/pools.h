// Reads pymalloc's arenas, pools and objects while the job runs. Anything read may be torn, so all of it is checked.
#pragma once

#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/python/interpreter.h"

namespace leakd {

struct PythonType {
  std::string name;
  uint32_t lead;  // the bytes of a block that come before the object
};

struct PoolObject {
  uint64_t address;
  uint32_t block_size;
  const PythonType* type;
};

class Pools {
 public:
  static Result<Pools> open(const Target& target, const Interpreter& interpreter);

  // The part of each that had been used when this was opened. Older ones mostly come first.
  const std::vector<AddressRange>& arenas() const { return arenas_; }

  // Pages that are not in RAM are left alone.
  void each_object(AddressRange arena, const std::function<void(const PoolObject&)>& visit);

 private:
  Pools(const Target& target, const Interpreter& interpreter) : target_(target), interpreter_(interpreter) {}

  bool is_private_memory(uint64_t address) const;
  uint64_t find_arena_table() const;
  std::vector<AddressRange> read_arenas(uint64_t table) const;
  void copy_resident(AddressRange range);
  void each_object_in_pool(uint64_t address, std::span<const uint64_t> pool,
                           const std::function<void(const PoolObject&)>& visit);
  const PythonType* type_at(uint64_t address);
  std::optional<PythonType> read_type(uint64_t address) const;

  const Target& target_;
  const Interpreter& interpreter_;
  Fd page_map_;
  std::vector<AddressRange> private_memory_;
  std::vector<AddressRange> arenas_;
  std::vector<uint64_t> copy_;
  absl::node_hash_map<uint64_t, std::optional<PythonType>> types_;
};

}  // namespace leakd
