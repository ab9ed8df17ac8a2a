#include "daemon/trace/pool_gauges.h"

#include <algorithm>
#include <atomic>

#include "daemon/trace/allocators.h"
#include "daemon/trace/bfc_stats.h"

namespace leakd {
namespace {

pool_kind kind_of(uint64_t pool) { return static_cast<pool_kind>(pool >> POOL_KIND_SHIFT); }
uint64_t instance_of(uint64_t pool) { return pool & ((uint64_t{1} << POOL_KIND_SHIFT) - 1); }

// The driver reserves a device's addresses with no access for the processor.
bool is_host_memory(const Target& target, uint64_t address) {
  return std::ranges::any_of(target.mappings().value_or({}), [&](const Mapping& mapping) {
    return mapping.start <= address && address < mapping.end && mapping.readable &&
           !mapping.path.contains("nvidia-uvm");
  });
}

}  // namespace

void PoolGauges::learn_from(const ElfFile& file) {
  if (const auto offset = find_bfc_stats(file); offset && !bfc_stats_offset_) {
    bfc_stats_offset_ = offset;
    bfc_owner_ = file.find_exported(kJax) ? "JAX" : "TensorFlow";
  }
}

PoolGauges::Pool PoolGauges::meet(const pool_gauge& gauge, const CudaLedger& ledger) const {
  if (kind_of(gauge.pool) == POOL_BFC) {
    const auto store = ledger.store_holding(gauge.some_block);
    const bool on_host = store ? store == kPinned : is_host_memory(target_, gauge.some_block);
    return {{.allocator = bfc_owner_,
             .device = on_host ? kUnknownDevice : store.value_or(kUnknownDevice),
             .on_host = on_host}};
  }
  const bool on_host = instance_of(gauge.pool) == HOST_POOL;
  return {{.allocator = kind_of(gauge.pool) == POOL_TORCH ? "PyTorch" : "MXNet",
           .device = on_host ? kUnknownDevice : static_cast<int>(instance_of(gauge.pool)),
           .on_host = on_host,
           .judged = !on_host}};
}

void PoolGauges::read_bfc(uint64_t allocator, AccountReading& reading) const {
  const auto stats =
      bfc_stats_offset_.and_then([&](int64_t offset) { return read_bfc_stats(target_, allocator + offset); });
  reading.fresh = stats.has_value();
  if (!stats) return;
  reading.used = reading.low = reading.high = stats->used;
  reading.reserved = stats->reserved;
  reading.limit = stats->limit;
  reading.peak = std::max(reading.peak, stats->peak);  // the job can reset the allocator's own
}

std::map<AccountKey, AccountReading> PoolGauges::read(const CudaLedger& ledger, bool probes_on) {
  std::map<AccountKey, AccountReading> readings;
  for (pool_gauge& gauge : gauges_) {
    // A gauge's block is written last.
    if (std::atomic_ref(gauge.some_block).load() == 0 || (kind_of(gauge.pool) == POOL_BFC && !knows_bfc())) continue;
    const auto [entry, is_new] = pools_.try_emplace(gauge.pool);
    Pool& pool = entry->second;
    if (is_new) pool = meet(gauge, ledger);
    AccountReading& reading = pool.reading;
    reading.capturable = gauge.has_freed != 0;

    const bool was_on = std::exchange(pool.probes_on, probes_on);
    if (kind_of(gauge.pool) == POOL_BFC) {
      read_bfc(instance_of(gauge.pool), reading);
    } else {
      const int64_t used = std::atomic_ref(gauge.used).load();
      const int64_t low = std::min<int64_t>(std::atomic_ref(gauge.low).exchange(INT64_MAX), used);
      const int64_t high = std::max<int64_t>(std::atomic_ref(gauge.high).exchange(INT64_MIN), used);
      // MXNet's sum lacks what is older than the probes, and after a gap it is off by whatever happened then.
      pool.lowest = std::min(pool.lowest, low);
      if (kind_of(gauge.pool) == POOL_MXNET && probes_on && !was_on) ++reading.epoch;
      reading.fresh = was_on;
      reading.used = used - pool.lowest;
      reading.low = (is_new ? used : low) - pool.lowest;
      reading.high = high - pool.lowest;
      // What it took while nobody looked may have been for a peak.
      const auto reserved = static_cast<int64_t>(gauge.reserved);
      if (pool.missed_calls) reading.peak += std::max<int64_t>(reserved - reading.reserved, 0);
      pool.missed_calls = !was_on;
      reading.peak = std::max(reading.peak, reading.high);
      reading.reserved = reserved;
    }
    reading.low_without_slabs = reading.low;
    readings[{AccountKind::kPool, static_cast<int64_t>(gauge.pool)}] = reading;
  }
  return readings;
}

}  // namespace leakd
