// What is read out of a job's memory: glibc's heap, and CPython's frames, code and pools. An input's first byte chooses
// which, and the rest is the memory.

#include <cstring>

#include "daemon/census/glibc_layout.h"
#include "daemon/python/frame_reader.h"
#include "daemon/python/frontier.h"
#include "daemon/python/line_table.h"
#include "daemon/python/object_ages.h"
#include "daemon/python/owned_blocks.h"
#include "daemon/python/remote_walk.h"
#include "daemon/python/thread_slot.h"
#include "daemon/python/type_census.h"
#include "tests/fuzz/fake_files.h"

namespace leakd {
namespace {

constexpr uint64_t kPage = 4096;
constexpr uint64_t kData = 0x1000;  // where the input lies; glibc's or CPython's variables come first
constexpr uint64_t kHeap = 0x2000;
constexpr uint64_t kMapped = 0x3000;
constexpr uint64_t kThreadHeap = 2 * glibc::kThreadHeapBytes;  // the input's fourth page is here too
constexpr uint64_t kRuntime = kData;
constexpr uint64_t kCodeType = kData + 0x300;
constexpr uint64_t kThread = kData + 0x400;
constexpr uint64_t kState = kData + 0x440;
constexpr uint64_t kPool = kMapped;
constexpr uint16_t kStateSlot = 8;
constexpr Seconds kTimeLimit{1};

// Minor versions of Python stand for their frames, and 8 more for their pools.
constexpr char kHeapChoice = 0;
constexpr char kPoolsChoice = 8;

Target process_holding(std::string_view memory) {
  static FakeFiles files;
  static const bool kDescribed = [] {
    files.put("maps",
              "1000-2000 rw-p 0 0:0 1 /libc.so.6\n2000-3000 rw-p 0 0:0 0 [heap]\n3000-4000 rw-p 0 0:0 0 \n"
              "8000000-8001000 rw-p 0 0:0 0 \n");
    files.put("pagemap", std::string(2 * kThreadHeap / kPage * 8, '\x80'));
    return true;
  }();
  require(kDescribed);
  files.put("mem", "alive");
  files.put_at("mem", kData, memory);
  if (memory.size() > 3 * kPage) files.put_at("mem", kThreadHeap, memory.substr(3 * kPage));
  return files.as_process();
}

bool walk_heap(const Target& process) {
  const auto census = take_heap_census(process, kTimeLimit);
  if (!census) return false;
  require(growing_sizes(*census, *census, Seconds(1)).empty());
  growing_sizes({}, *census, Seconds(1));
  return !census->blocks.empty();
}

Interpreter interpreter_of(const PythonBuild& build) {
  Interpreter interpreter{build};
  interpreter.image = interpreter.data = {kData, kHeap};
  interpreter.code_type = kCodeType;
  interpreter.some_pool = kPool;
  interpreter.pool_size = kPage;
  interpreter.layout.main_thread_pointer = kThread;
  interpreter.layout.thread_slot = kStateSlot;
  return interpreter;
}

bool walk_frames(const Target& process, const Interpreter& interpreter, std::string_view memory) {
  const std::span table(reinterpret_cast<const uint8_t*>(memory.data()), memory.size());
  line_of_instruction(interpreter.minor, table, INT32_MAX - 9, std::ssize(memory));
  find_thread_slot(process, {{{kState, kThread}}});
  FrameReader reader(process, interpreter);
  const auto frames = reader.read(walk_thread(process, interpreter.layout, kThread, 0));
  return !frames.empty() && frames.front().line != 0;
}

bool walk_pools(const Target& process, const Interpreter& interpreter) {
  const auto census = take_type_census(process, interpreter, kTimeLimit);
  if (!census) return false;
  ObjectAges ages(process, interpreter);
  ages.look(Seconds(0)).value();
  ObjectGrowth growth = ages.look(Seconds(1)).value();
  growth.times = {Seconds(0), Seconds(1)};
  growth.kinds.push_back({.type = PythonType{}, .block_size = 32, .gained = {500}});
  std::mt19937_64 random(census->arenas.size());
  pick_future_object(process, interpreter, growth, growth.kinds.back(), Seconds(1), random);
  owned_block_sizes(process, kPage, growth.arena_table, kPool + sizeof(PoolHeader));
  growing_types({}, *census, Seconds(1));
  return !census->arenas.empty() && !census->arenas.begin()->second.value().empty();
}

class Seed {
 public:
  Seed(int choice, size_t size) : input_(1 + size, '\0') { input_[0] = static_cast<char>(choice); }

  template <typename T = uint64_t>
  void set(uint64_t address, const std::type_identity_t<T>& value) {
    const uint64_t place = address >= kThreadHeap ? address - kThreadHeap + 3 * kPage : address - kData;
    std::memcpy(&input_.at(1 + place), &value, sizeof value);
  }

  std::string input() const { return input_; }

 private:
  std::string input_;
};

void add_arena(Seed& seed, uint64_t arena, uint64_t first_chunk, uint64_t flags) {
  const uint64_t top_field = arena + 96;
  const uint64_t last_bin = top_field + uint64_t{254} * 8;
  seed.set<std::array<uint64_t, 9>>(last_bin, {last_bin - 16, last_bin - 16, 0, 0, arena, 0, 0, kPage, kPage});
  uint64_t chunk = first_chunk;
  for (const uint64_t size : {32, 48, 160, 32, 64, 48, 32, 96, 32, 256}) {
    // The block of 160 bytes is free.
    const bool after_free = chunk == first_chunk + 240;
    seed.set<glibc::ChunkHeader>(chunk, {after_free ? 160U : 0U, size | flags | (after_free ? 0 : 1)});
    seed.set(top_field, std::exchange(chunk, chunk + size));
  }
}

std::string heap_seed() {
  Seed seed(kHeapChoice, 4 * kPage);
  add_arena(seed, kData, kHeap, 0);
  seed.set<glibc::ChunkHeader>(kMapped, {0, kPage | 2});
  seed.set<glibc::ThreadHeapHeader>(kThreadHeap, {kThreadHeap + 48, 0, kPage, kPage});
  add_arena(seed, kThreadHeap + 48, kThreadHeap + 2256, 4);
  return seed.input();
}

// From 3.13 a table gives the layout. In this one, the fields of a structure follow each other.
PythonBuild add_build(Seed& seed, int minor) {
  seed.set<char[9]>(kRuntime, "xdebugpy");
  for (const uint64_t group :
       minor == 13 ? std::array{19, 28, 34, 44, 46, 64, 67} : std::array{22, 31, 39, 50, 52, 74, 77}) {
    for (uint64_t field = 1; field < 10 && group + field < 81; ++field) {
      const bool is_sized = group >= 64;  // a reference count and a type come before the length
      const bool is_code = group == 34 || group == 39;
      seed.set(kRuntime + 8 * (group + field), 8 * (field + (is_code ? 2 : 0) + (is_sized ? 1 : 0)));
    }
  }
  if (minor >= 13) seed.set(kRuntime + 8UZ * (minor == 13 ? 68 : 78), 24);
  return describe_python_build(process_holding(seed.input().substr(1)), kRuntime, minor).value();
}

std::string frames_seed(int minor) {
  Seed seed(minor, kPage + 0x400);
  const auto [_, free_threaded, layout, offsets] = add_build(seed, minor);
  constexpr uint64_t kCFrame = kData + 0x500;
  constexpr uint64_t kFrame = kData + 0x540;
  constexpr uint64_t kCode = kHeap;
  constexpr uint64_t kName = kHeap + 0x100;
  constexpr uint64_t kTable = kHeap + 0x200;
  seed.set(kThread + kStateSlot, kState);
  seed.set(kState + layout.state_thread_id, kThread);
  seed.set(kState + layout.state_frame, layout.state_has_cframe != 0 ? kCFrame : kFrame);
  seed.set(kCFrame + layout.cframe_frame, kFrame);
  seed.set(kFrame + layout.frame_code, kCode);
  seed.set(kFrame + layout.frame_instruction, minor >= 11 ? kCode + offsets.code_instructions + 2 : 2);
  seed.set<std::array<uint64_t, 3>>(kCode, {1, kCodeType, 8});
  for (const uint64_t field : {layout.code_file, layout.code_name}) seed.set(kCode + field, kName);
  seed.set<int32_t>(kCode + layout.code_first_line, 7);
  seed.set(kCode + layout.code_line_table, kTable);
  if (minor <= 10) seed.set(kCode + offsets.code_bytecode, kTable);
  seed.set(kName + layout.object_length, 4);
  seed.set(kName + offsets.string_state, (1 | 8 | 16) << offsets.string_kind_bit);
  seed.set<char[5]>(kName + layout.string_data, "a.py");
  seed.set(kTable + layout.object_length, 8);
  seed.set<char[9]>(kTable + layout.bytes_data, "\xef\x42\x01\xd8\x04\x05\xf8\x80");
  return seed.input();
}

std::string pools_seed(int minor) {
  Seed seed(kPoolsChoice + minor, 3 * kPage);
  const PythonOffsets offsets = add_build(seed, minor).offsets;
  constexpr uint64_t kName = kData + 0x500;
  constexpr uint64_t kListHead = kData + 0x610;
  constexpr uint64_t kFirst = kPool + sizeof(PoolHeader);
  seed.set(kCodeType + offsets.object_type, kCodeType);
  seed.set(kCodeType + offsets.type_name, kName);
  seed.set(kCodeType + offsets.type_flags(), uint64_t{1} << 31);
  seed.set<char[5]>(kName, "type");
  seed.set(kData + 0x800, kHeap);
  seed.set(kListHead + offsetof(PoolHeader, next), kPool);
  seed.set<Arena>(kHeap, {.address = kPool, .first_unused_pool = kPool + kPage, .free_pools = 63, .pools = 64});
  seed.set<PoolHeader>(kPool, {.blocks_in_use = 2,
                               .first_free = kFirst + 64,
                               .next = kListHead,
                               .previous = kListHead,
                               .size_class = 1,
                               .first_untouched = sizeof(PoolHeader) + 96,
                               .last_block = kPage - 32});
  seed.set<std::array<uint64_t, 6>>(kFirst, {1, kCodeType, kFirst + 32, 0, 1, kCodeType});
  return seed.input();
}

}  // namespace

bool fuzz(std::string_view input) {
  if (input.empty()) return false;
  const std::string_view memory = input.substr(1);
  if (input[0] == kHeapChoice) return walk_heap(process_holding(memory));
  const bool pools = input[0] > kNewestPythonMinor;
  const int minor = input[0] - (pools ? kPoolsChoice : 0);
  if (minor < kOldestPythonMinor || minor > kNewestPythonMinor) return false;
  const Target process = process_holding(memory);
  const auto interpreter = describe_python_build(process, kRuntime, minor).transform(interpreter_of);
  if (!interpreter) return false;
  return pools ? walk_pools(process, *interpreter) : walk_frames(process, *interpreter, memory);
}

std::vector<std::string> seeds() {
  std::vector<std::string> all{heap_seed(), pools_seed(10), pools_seed(12)};
  for (int minor = kOldestPythonMinor; minor <= kNewestPythonMinor; ++minor) all.push_back(frames_seed(minor));
  return all;
}

}  // namespace leakd
