#include "daemon/python/thread_slot.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "daemon/python/remote_memory.h"

namespace leakd {
namespace {

constexpr size_t kThreadBlockWords = 0x900 / 8;  // glibc's struct pthread; musl's is smaller
constexpr size_t kTableWords = 128;              // musl's table of keys; glibc's are smaller
constexpr size_t kMostWitnesses = 16;

void add_matches(std::span<const uint64_t> words, uint64_t state, size_t table, std::vector<ThreadSlot>& slots) {
  for (const auto [index, word] : std::views::enumerate(words)) {
    if (word == state) slots.push_back({static_cast<uint16_t>(table), static_cast<uint16_t>(index * 8)});
  }
}

// glibc has the first 32 keys in the thread block and the rest in tables. musl has one table.
std::vector<ThreadSlot> slots_holding_state(const Target& target, const PythonThread& thread) {
  const auto block = read_array<uint64_t>(target, thread.pointer, kThreadBlockWords);
  std::vector<ThreadSlot> slots;
  add_matches(block, thread.state, 0, slots);
  if (!slots.empty()) return slots;
  for (size_t index = 1; index < block.size(); ++index) {
    if (block[index] == 0 || block[index] % 8 != 0) continue;
    add_matches(read_array<uint64_t>(target, block[index], kTableWords), thread.state, index * 8, slots);
  }
  return slots;
}

bool holds_state(const Target& target, const PythonThread& thread, ThreadSlot slot) {
  const uint64_t slots = slot.table != 0 ? read_pointer(target, thread.pointer + slot.table) : thread.pointer;
  return read_pointer(target, slots + slot.slot) == thread.state;
}

}  // namespace

std::optional<ThreadSlot> find_thread_slot(const Target& target, std::span<const PythonThread> threads) {
  const auto witnesses = threads.first(std::min(threads.size(), kMostWitnesses));
  for (const PythonThread& thread : witnesses) {
    const auto slots = slots_holding_state(target, thread);
    if (slots.empty()) continue;
    // pybind11 keeps the state of some threads under a key of its own. CPython's serves all, and was made first.
    return std::ranges::max(slots, {}, [&](ThreadSlot slot) {
      return std::ranges::count_if(witnesses, [&](const auto& witness) { return holds_state(target, witness, slot); });
    });
  }
  return std::nullopt;
}

}  // namespace leakd
