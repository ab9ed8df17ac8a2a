#include "daemon/causes/shared_ledger.h"

#include <algorithm>
#include <format>
#include <ranges>

namespace leakd {
namespace {

constexpr size_t kMostCreations = 1 << 16;

Remedy remedy_for(SharedKey key, const SharedLedger::Entry& entry) {
  const SharedObject& object = entry.object;
  if (object.tensor && !entry.created) return Remedy::kCloneTensors;
  if (!object.outlives_holders) return Remedy::kCloseShared;
  return key.device == kSystemV ? Remedy::kRemoveSegments : Remedy::kUnlinkShared;
}

}  // namespace

void SharedLedger::create(SharedKey key, std::optional<Maker> maker) {
  if (created_.size() < kMostCreations) created_.try_emplace(key, maker);
}

std::vector<uint64_t> SharedLedger::update(const SharedObjects& objects,
                                           const std::function<std::optional<Maker>(uint64_t)>& mapper_at) {
  auto before = std::exchange(entries_, {});
  total_bytes_ = 0;
  for (const auto& [key, object] : objects) {
    const auto known = before.extract(key);
    Entry& entry = entries_[key] = known ? known.mapped() : Entry{.first_bytes = updated_ ? 0 : object.bytes};
    entry.object = object;
    total_bytes_ += object.bytes;
    for (const Creations* creations : {&created_before_, &created_}) {
      const auto creation = creations->find(key);
      if (creation == creations->end() || entry.created) continue;
      entry.created = true;
      entry.maker = creation->second;
    }
    if (!entry.created && !entry.maker && object.address != 0) entry.maker = mapper_at(object.address);
  }
  created_before_ = std::exchange(created_, {});
  updated_ = true;
  return before | std::views::values | std::views::transform(&Entry::first_bytes) |
         std::views::filter([](uint64_t bytes) { return bytes != 0; }) | std::ranges::to<std::vector>();
}

Diagnosis SharedLedger::diagnose() const {
  std::map<Remedy, uint64_t> bytes_by_remedy;
  uint64_t gained = 0;
  size_t objects = 0;
  size_t mapped = 0;
  size_t open = 0;
  size_t left = 0;
  for (const auto& [key, entry] : entries_) {
    const SharedObject& object = entry.object;
    if (object.bytes <= entry.first_bytes) continue;
    gained += object.bytes - entry.first_bytes;
    if (entry.first_bytes == 0) {
      const Remedy remedy = remedy_for(key, entry);
      bytes_by_remedy[remedy] += object.bytes;
      if (object.held() && object.outlives_holders && remedy != Remedy::kCloneTensors) {
        bytes_by_remedy[Remedy::kCloseShared] += object.bytes;
      }
    }
    ++objects;
    mapped += object.address != 0 ? 1 : 0;
    open += object.descriptors != 0 ? 1 : 0;
    left += object.held() ? 0 : 1;
  }
  Diagnosis diagnosis{CauseKind::kSharedMemory};
  if (objects == 0) return diagnosis;
  diagnosis.evidence =
      std::format("segments that are new or have grown: {}, of which {} mapped, {} open and {} neither", objects,
                  mapped, open, left);
  for (const auto [remedy, bytes] : bytes_by_remedy) {
    if (bytes > gained / 4) diagnosis.remedies.push_back(remedy);
  }
  return diagnosis;
}

}  // namespace leakd
