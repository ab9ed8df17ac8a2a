// Events a second through the ledger on one core, with a working set of the given number of blocks.
#include <benchmark/benchmark.h>

#include <random>
#include <vector>

#include "daemon/ledger/ledger.h"

namespace {

void free_and_allocate(benchmark::State& state) {
  std::mt19937_64 random(state.range(0));
  std::vector<uint64_t> live(state.range(0));
  leakd::Ledger ledger;
  for (uint64_t& address : live) ledger.allocate(address = random() & ~15UL, {});
  for ([[maybe_unused]] auto round : state) {
    const uint64_t draw = random();
    uint64_t& address = live[(draw >> 32) * live.size() >> 32];
    ledger.release(address);
    ledger.allocate(address = draw & ~15UL, {.size = draw % 4096, .stack = static_cast<uint32_t>(draw % 1000)});
  }
  state.SetItemsProcessed(2 * state.iterations());
}

}  // namespace

BENCHMARK(free_and_allocate)->Arg(1000)->Arg(1 << 17)->Arg(10 << 17);
BENCHMARK_MAIN();
