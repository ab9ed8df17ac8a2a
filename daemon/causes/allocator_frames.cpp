#include "daemon/causes/allocator_frames.h"

#include <algorithm>
#include <array>

#include "daemon/python/arenas.h"

namespace leakd {

const AllocatorFrames::Library& AllocatorFrames::library(uint32_t module) {
  const auto [entry, is_new] = libraries_.try_emplace(module);
  Library& found = entry->second;
  if (!is_new || module == kNoModule || module == kPythonModule) return found;
  const auto& [path, elf] = program_.modules.at(module);
  found.allocates = path.contains(".so") && elf.find_exported("malloc");
  found.glibc = elf.find_exported(kGlibc).has_value();
  for (const std::string_view name : {"mmap", "mmap64", "mremap", "brk", "sbrk", "syscall"}) {
    if (const auto wrapper = elf.find_exported(name)) {
      found.wrappers.push_back({wrapper->address, wrapper->address + wrapper->size});
    }
  }
  return found;
}

Use AllocatorFrames::use_of(std::span<const CodeAddress> frames, uint64_t length) {
  const auto caller = std::ranges::find_if(frames, [&](CodeAddress code) { return !is_allocator(code.module); });
  if (caller != frames.begin()) {
    const CodeAddress called = *std::prev(caller);
    const Library& holder = library(called.module);
    const auto is_called = [&](AddressRange wrapper) { return wrapper.contains(called.address); };
    if (std::ranges::none_of(holder.wrappers, is_called)) return holder.glibc ? Use::kHeap : Use::kArena;
  }
  // The innermost frame may be a static program's wrapper, which its allocator shares with the rest of it.
  const auto is_probed = [&](CodeAddress code) { return program_.allocators.holds(code); };
  if (std::any_of(caller == frames.begin() && !frames.empty() ? caller + 1 : caller, frames.end(), is_probed))
    return Use::kArena;
  const auto& python = program_.interpreter;
  const bool by_python = python && caller != frames.end() && caller->module == python->module;
  return by_python && length == uint64_t{kPoolsPerArena} * python->pool_size ? Use::kHeap : Use::kMapping;
}

bool names_an_allocator(std::span<const Frame> frames) {
  static constexpr auto kFunctions = std::to_array<std::string_view>(
      {"malloc", "calloc", "realloc", "memalign", "posix_memalign", "aligned_alloc", "sysmalloc", "_int_malloc"});
  static constexpr auto kPrefixes =
      std::to_array<std::string_view>({"je_", "_rjem_", "tc_", "tcmalloc::", "mi_", "_mi_", "__libc_malloc",
                                       "operator new", "_PyObject_Arena", "_PyMem_Arena"});
  return std::ranges::any_of(frames, [](const Frame& frame) {
    const auto begins = [&](std::string_view prefix) { return frame.function.starts_with(prefix); };
    return frame.language == Language::kNative &&
           (std::ranges::contains(kFunctions, frame.function) || std::ranges::any_of(kPrefixes, begins));
  });
}

}  // namespace leakd
