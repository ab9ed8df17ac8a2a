#include "daemon/accounts/cuda_ledger.h"

#include <algorithm>
#include <ranges>

namespace leakd {
namespace {

// Threads and pools end unannounced.
constexpr size_t kMostRemembered = 1 << 16;
constexpr size_t kDeepestContextStack = 256;

void note_level(Balance& balance) {
  balance.written_off = std::min(balance.written_off, balance.live - balance.slabs);
  const int64_t level = balance.live - balance.written_off;
  balance.low = std::min(balance.low, level);
  balance.low_without_slabs = std::min(balance.low_without_slabs, level - balance.slabs);
  balance.high = std::max(balance.high, balance.live);
}

}  // namespace

void CudaLedger::apply(const CudaCall& call, const Maker& maker) {
  using enum CudaCall::Kind;
  const Key address{Space::kAddress, call.subject};
  switch (call.kind) {
    case kAllocate:
      return add(address, call, maker, current_context(call.thread));
    case kAllocateAsync:
      return add(address, call, maker, kOutlivesContexts);
    case kRegister:
      return add({Space::kRegistered, call.subject}, call, maker, current_context(call.thread));
    case kCreateArray:
      return add({Space::kArray, call.subject}, call, maker, current_context(call.thread));
    case kFree:
      return release(Space::kAddress, call);
    case kUnregister:
      return release(Space::kRegistered, call);
    case kDestroyArray:
      return release(Space::kArray, call);
    case kCreateHandle:
      add({Space::kPhysical, call.ended}, call, maker, kOutlivesContexts);
      return name_handle(call.subject, call.ended, call.ended);
    case kImportHandle:
      if (!handles_.contains(call.subject)) return name_handle(call.subject, 0, call.ended);
      ++handles_[call.subject].count;
      return refer(handles_[call.subject].physical, 1);
    case kRetainHandle:
      return retain_handle(call);
    case kReleaseHandle:
      return release_handle(call);
    case kMap:
      return map(call);
    case kUnmap:
      return unmap(call);
    case kNamePool:
      if (pool_stores_.size() >= kMostRemembered) pool_stores_.clear();
      pool_stores_[call.subject] = store_of(call);
      return;
    case kRetainPrimary:
      context_devices_[call.subject] = call.device;
      primaries_[call.device].context = call.subject;
      ++primaries_[call.device].retains;
      return;
    case kReleasePrimary:
      return release_primary(call);
    case kResetPrimary:
      return empty_context(primaries_[call.device].context, call.began);
    case kDestroyContext:
      return destroy_context(call);
    case kCreateContext:
      context_devices_[call.subject] = call.device;
      [[fallthrough]];
    case kSetContext:
    case kPushContext:
    case kPopContext:
      return switch_context(call);
    case kNameDevice:
      uuids_[call.device] = call.uuid;
      return;
    case kMarkAllocated:
      if (!blocks_.contains(address)) add(address, call, maker, kOutlivesContexts);
      return;
    case kMarkFreed:
      if (const auto found = blocks_.find(address); found != blocks_.end() && found->second.marked) remove(address);
      return;
    case kMarkPoolSize:
      return size_pool(call);
  }
}

CudaStore CudaLedger::store_of(const CudaCall& call) const {
  if (call.pinned) return kPinned;
  if (call.device != kUnknownDevice) return call.device;
  if (const auto pool = pool_stores_.find(call.other); pool != pool_stores_.end()) return pool->second;
  const auto context = context_devices_.find(current_context(call.thread));
  return context != context_devices_.end() ? context->second : kUnknownDevice;
}

std::optional<CudaStore> CudaLedger::store_holding(uint64_t address) const {
  if (auto block = blocks_.upper_bound({Space::kAddress, address}); block-- != blocks_.begin()) {
    if (std::cmp_less(address - block->first.second, block->second.bytes)) return block->second.store;
  }
  return std::nullopt;
}

size_t CudaLedger::size() const {
  return blocks_.size() + mappings_.size() + handles_.size() + context_devices_.size();
}

void CudaLedger::stop_following_contexts() {
  follows_contexts_ = false;
  context_stacks_.clear();
}

void CudaLedger::start_interval() {
  for (Balance& balance : balances_ | std::views::values) {
    balance.low = balance.live - balance.written_off;
    balance.low_without_slabs = balance.low - balance.slabs;
    balance.high = balance.live;
  }
}

void CudaLedger::forget() {
  CudaLedger fresh;
  fresh.uuids_ = std::move(uuids_);
  for (const auto& [device, primary] : primaries_) {
    fresh.primaries_[device].context = primary.context;
    if (primary.context != 0) fresh.context_devices_[primary.context] = device;
  }
  for (const CudaStore store : balances_ | std::views::keys) fresh.balances_[store] = {};
  fresh.follows_contexts_ = follows_contexts_;
  fresh.began_late_ = true;
  *this = std::move(fresh);
}

void CudaLedger::add(Key key, const CudaCall& call, const Maker& maker, uint64_t context) {
  if (call.subject == 0) return;
  remove(key);  // by a free in another thread, which has not returned yet
  if (context != kOutlivesContexts && !context_devices_.contains(context)) began_late_ = true;
  const Entry entry{.bytes = static_cast<int64_t>(call.bytes),
                    .born = call.ended,
                    .context = context,
                    .store = store_of(call),
                    .maker = maker,
                    .marked = call.kind == CudaCall::Kind::kMarkAllocated};
  blocks_.emplace(key, entry);
  book(entry, 1);
}

void CudaLedger::remove(Key key) {
  if (const auto block = blocks_.extract(key)) book(block.mapped(), -1);
}

void CudaLedger::book(const Entry& entry, int sign) {
  Balance& balance = balances_[entry.store];
  const int64_t bytes = sign * entry.bytes;
  balance.live += bytes;
  if (entry.maker.slab) {
    balance.slabs += bytes;
  } else {
    balance.blocks += sign;
    if (sign > 0) balance.last_size = bytes;
  }
  if (!entry.maker.slab && entry.maker.weight > 0) {
    Held& held = balance.by_stack[entry.maker.stack];
    held.bytes += entry.maker.weight * static_cast<double>(bytes);
    held.blocks += entry.maker.weight * static_cast<double>(sign);
    held.samples += sign;
    if (held.samples == 0) balance.by_stack.erase(entry.maker.stack);
  }
  note_level(balance);
}

// A block that was born after the free began is another one, at the address that the free gave up.
void CudaLedger::release(Space space, const CudaCall& call) {
  if (call.subject == 0) return;
  const auto block = blocks_.find({space, call.subject});
  if (block == blocks_.end()) return write_off_unknown(call);
  if (block->second.born < call.began) remove(block->first);
}

void CudaLedger::write_off_unknown(const CudaCall& call) {
  const auto found = balances_.find(store_of(call));
  if (found == balances_.end() || found->second.blocks == 0) return;
  Balance& balance = found->second;
  const int64_t bytes = std::max(balance.last_size, (balance.live - balance.slabs) / balance.blocks);
  balance.earlier_freed += bytes;
  balance.written_off += bytes;
  note_level(balance);
}

void CudaLedger::size_pool(const CudaCall& call) {
  constexpr size_t kMostPools = 1024;
  auto& sizes = balances_[store_of(call)].pool_sizes;
  sizes.erase(call.subject);
  if (call.bytes > 0 && sizes.size() < kMostPools) sizes[call.subject] = call.bytes;
}

void CudaLedger::name_handle(uint64_t handle, uint64_t physical, uint64_t born) {
  if (const auto old = handles_.extract(handle)) refer(old.mapped().physical, -old.mapped().count);
  handles_[handle] = {.physical = physical, .born = born};
}

void CudaLedger::retain_handle(const CudaCall& call) {
  uint64_t physical = 0;
  if (auto mapping = mappings_.upper_bound(call.other); mapping-- != mappings_.begin()) {
    if (call.other - mapping->first < mapping->second.bytes) physical = mapping->second.physical;
  }
  refer(physical, 1);
  const auto handle = handles_.find(call.subject);
  if (handle == handles_.end() || handle->second.physical != physical) {
    return name_handle(call.subject, physical, call.ended);
  }
  ++handle->second.count;
}

void CudaLedger::release_handle(const CudaCall& call) {
  const auto handle = handles_.find(call.subject);
  if (handle == handles_.end()) return write_off_unknown(call);
  if (handle->second.born > call.began) return;
  refer(handle->second.physical, -1);
  if (--handle->second.count == 0) handles_.erase(handle);
}

void CudaLedger::map(const CudaCall& call) {
  const auto handle = handles_.find(call.other);
  const uint64_t physical = handle != handles_.end() ? handle->second.physical : 0;
  refer(physical, 1);
  if (const auto old = mappings_.extract(call.subject)) refer(old.mapped().physical, -1);
  mappings_[call.subject] = {physical, call.ended, call.bytes};
}

void CudaLedger::unmap(const CudaCall& call) {
  auto mapping = mappings_.lower_bound(call.subject);
  while (mapping != mappings_.end() && mapping->first - call.subject < call.bytes) {
    if (mapping->second.born > call.began) {
      ++mapping;
      continue;
    }
    refer(mapping->second.physical, -1);
    mapping = mappings_.erase(mapping);
  }
}

void CudaLedger::refer(uint64_t physical, int change) {
  const auto block = blocks_.find({Space::kPhysical, physical});
  if (block == blocks_.end()) return;
  block->second.references += change;
  if (block->second.references <= 0) remove(block->first);
}

uint64_t CudaLedger::current_context(uint32_t thread) const {
  const auto stack = context_stacks_.find(thread);
  return stack == context_stacks_.end() ? 0 : stack->second.back();
}

void CudaLedger::switch_context(const CudaCall& call) {
  using enum CudaCall::Kind;
  if (!follows_contexts_) return;
  if (context_stacks_.size() >= kMostRemembered) context_stacks_.clear();
  std::vector<uint64_t>& stack = context_stacks_[call.thread];
  if ((call.kind == kSetContext || call.kind == kPopContext) && !stack.empty()) stack.pop_back();
  if (stack.size() == kDeepestContextStack) stack.erase(stack.begin());
  if (call.kind != kPopContext && call.subject != 0) stack.push_back(call.subject);
  if (stack.empty()) context_stacks_.erase(call.thread);
}

void CudaLedger::destroy_context(const CudaCall& call) {
  empty_context(call.subject, call.began);
  if (current_context(call.thread) == call.subject) {
    switch_context({.kind = CudaCall::Kind::kPopContext, .thread = call.thread});
  }
  // Its device stays on record: another thread may have been given the same handle already.
  if (context_devices_.size() >= kMostRemembered) context_devices_.clear();
}

void CudaLedger::release_primary(const CudaCall& call) {
  Primary& primary = primaries_[call.device];
  began_late_ |= primary.retains == 0;
  primary.retains = std::max(primary.retains - 1, 0);
  if (primary.retains == 0 && !began_late_) empty_context(primary.context, call.began);
}

// Blocks whose context is not known go too: they may have been in this one, and must not be left to look leaked.
void CudaLedger::empty_context(uint64_t context, uint64_t before) {
  for (auto block = blocks_.begin(); block != blocks_.end();) {
    const Entry& entry = block->second;
    const bool unknown = entry.context != kOutlivesContexts && !context_devices_.contains(entry.context);
    if ((entry.context == context || unknown) && entry.born < before) {
      book(entry, -1);
      block = blocks_.erase(block);
    } else {
      ++block;
    }
  }
}

}  // namespace leakd
