#include "daemon/python/remote_walk.h"

#include <algorithm>

#include "bpf/python_frames.bpf.h"

namespace {

// In BPF the process to read is implied, so the walk has no argument for it.
thread_local const leakd::Target* walked = nullptr;

}  // namespace

long python_read(void* into, __u32 size, __u64 address) {
  const std::span bytes(static_cast<std::byte*>(into), size);
  if (walked->read(address, bytes) == size) return 0;
  std::ranges::fill(bytes, std::byte{});
  return -EFAULT;
}

namespace leakd {

python_stack walk_thread(const Target& target, const python_layout& layout, uint64_t thread_pointer,
                         uint64_t stack_pointer) {
  walked = &target;
  python_stack stack{};
  walk_python_stack(&layout, thread_pointer, stack_pointer, &stack);
  return stack;
}

uint32_t fingerprint_of_code(const Target& target, const python_layout& layout, uint64_t code) {
  walked = &target;
  decltype(python_stack::scratch) scratch{};
  return python_fingerprint(&layout, code, scratch);
}

}  // namespace leakd
