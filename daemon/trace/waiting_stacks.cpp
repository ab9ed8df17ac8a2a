#include "daemon/trace/waiting_stacks.h"

#include <cstring>
#include <ranges>

#include "daemon/trace/sampler_library.h"

namespace leakd {
namespace {

constexpr StackId kProvisional = StackId{1} << 31;
constexpr size_t kBufferBytes = 8 << 20;

}  // namespace

WaitingStacks::WaitingStacks(Program& program, LayoutHistory& layouts)
    : program_(program), layouts_(layouts), unwinder_(program.modules) {
  buffer_.reserve(kBufferBytes + 2UZ * MAX_STACK_BYTES);
}

size_t WaitingStacks::store(const void* data, size_t size) {
  const size_t offset = buffer_.size();
  // Records in the ring are padded to 8 bytes, and copying the padding keeps the next one aligned here too.
  buffer_.append_range(std::span(static_cast<const std::byte*>(data), (size + 7) & ~7UZ));
  return offset;
}

void WaitingStacks::add_python(const python_event& event) { python_by_thread_[event.header.thread] = event.stack; }

StackId WaitingStacks::add(const sample_event& sample) {
  Copy copy{.sample = store(&sample, sizeof sample + sample.stack_bytes)};
  for (const auto [place, address] : sample.hidden_returns) {
    if (place < sample.sp || place - sample.sp + sizeof address > sample.stack_bytes) continue;
    std::memcpy(&buffer_[copy.sample + sizeof sample + (place - sample.sp)], &address, sizeof address);
  }
  if (const auto python = python_by_thread_.find(sample.header.thread); python != python_by_thread_.end()) {
    copy.python = store(&python->second, sizeof(python_stack));
    python_by_thread_.erase(python);
  }
  copies_.push_back(copy);
  return kProvisional | static_cast<StackId>(copies_.size() - 1);
}

StackId WaitingStacks::unwind_now(const sample_event& sample) {
  const size_t waiting_bytes = buffer_.size();
  const StackId stack = unwind(copies_[add(sample) & ~kProvisional]);
  copies_.pop_back();
  buffer_.resize(waiting_bytes);
  return stack;
}

bool WaitingStacks::full() const { return buffer_.size() >= kBufferBytes; }

StackId WaitingStacks::unwind(const Copy& copy) {
  const auto& sample = *reinterpret_cast<const sample_event*>(&buffer_[copy.sample]);
  NativeStack native =
      unwinder_.unwind(layouts_.at(sample.code_changes),
                       {sample.ip, sample.sp, sample.bp, sample.bx, sample.r12, sample.r13, sample.r14, sample.r15},
                       std::span(buffer_).subspan(copy.sample + sizeof sample, sample.stack_bytes));
  const auto is_the_jobs = [&](const NativeFrame& frame) {
    return frame.code.module == kNoModule || !is_sampler(program_.modules.at(frame.code.module).path);
  };
  native.frames.erase(native.frames.begin(), std::ranges::find_if(native.frames, is_the_jobs));
  const bool from_malloc = sample.size_class != WATCHED_OBJECT_CLASS;
  const double bytes = from_malloc ? weight_of(sample) * static_cast<double>(sample.size) : 0;
  unwound_bytes_ += bytes;
  whole_bytes_ += native.whole ? bytes : 0;

  if (!copy.python) {
    return program_.stacks.intern({{std::from_range, native.frames | std::views::transform(&NativeFrame::code)}});
  }
  if (from_malloc && program_.python->may_be_recycled(native, sample.size)) return recycled();
  auto merged = program_.python->merge(native, *reinterpret_cast<const python_stack*>(&buffer_[*copy.python]));
  Stack stack{.frames = std::move(merged.frames), .main_thread_line = merged.main_thread_line};
  if (stack.main_thread_line) stack.thread_name = std::string(sample.thread_name, strnlen(sample.thread_name, 16));
  return program_.stacks.intern(std::move(stack));
}

void WaitingStacks::unwind_survivors(std::span<Ledger* const> ledgers) {
  if (copies_.empty()) return;
  const auto lasting = [&](StackId id) { return (id & kProvisional) != 0 ? unwind(copies_[id & ~kProvisional]) : id; };
  for (Ledger* ledger : ledgers) ledger->rename_stacks(lasting);
  copies_.clear();
  buffer_.clear();
}

}  // namespace leakd
