// Candidates come every 16 KiB on average, which measures 100 MiB to within 1.25%. A busy job has far more of them than
// probes can be paid for, but nearly all are soon freed. So sites whose samples die are thinned until they fit an
// allowance, and those whose samples last are not. A chance depends only on the past and travels with its sample, so
// estimates stay unbiased.
#include "agent/sampler/draws.h"

#include <stdatomic.h>

#include "agent/sampler/start.h"

enum {
  kDeathsPerSurvivor = 4,  // a site stays in favour while a fifth of its samples last
  kForgivenDeaths = 6,     // or a site of which half lasts could lose favour by bad luck at its start
  kThinningPerStrike = 3,
  kMostUnprovenThinning = 4,
  kSamplesPerThinning = 64,  // past an allowance's burst
  kFullSiteSamples = 8192,   // 128 MiB
  kSiteSamplesPerThinning = 2048,
  kFullTableSamples = 65536,
  kTableSamplesPerThinning = 4096,  // so 131,072 samples stand for terabytes
};

typedef struct {
  _Atomic uint16_t live;
  _Atomic uint16_t wasted;  // samples that were favoured, and then freed
} Site;

// A token bucket, as the time at which it will be full again.
typedef struct {
  int64_t nanoseconds_per_sample;
  int64_t burst;
  _Atomic int64_t full_at;
} Allowance;

thread_local ThreadState thread_state;
static Site sites[1 << SAMPLER_SITE_BITS];
static Allowance favoured_allowance = {.nanoseconds_per_sample = 1 << 24, .burst = kFullTableSamples};  // 60 a second
static Allowance common_allowance = {.nanoseconds_per_sample = 1 << 24, .burst = 1024};
static Allowance waste_allowance = {.nanoseconds_per_sample = 1 << 24, .burst = 1024};
static _Atomic int64_t live_samples;

#define PEEK(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

static int64_t larger(int64_t one, int64_t other) { return one > other ? one : other; }

static int64_t smaller(int64_t one, int64_t other) { return one < other ? one : other; }

static uint64_t scrambled(uint64_t word) {
  const unsigned __int128 product = (unsigned __int128)word * (word ^ 0xe7037ed1a0b428db);
  return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t next_random() { return scrambled(thread_state.random += 0xa0761d6478bd642f); }

// Exponential, in integers: the job's floating-point flags and traps are not ours to touch.
uint64_t next_gap() {
  const uint64_t random = next_random() | 1;
  const int zeros = __builtin_clzll(random);
  const uint64_t fraction = random << zeros << 1 >> 48;
  // log2(1 + f) is f + f (1 - f) (0.4228 - 0.1560 f), to within 0.001.
  const uint64_t log2 = fraction + (fraction * (65536 - fraction) * (27709 - (10224 * fraction >> 16)) >> 32);
  const uint64_t ln2 = 45426;
  return 1 + ((((uint64_t)zeros + 1 << 16) - log2) * ln2 * SAMPLER_INTERVAL >> 32);
}

static int64_t thinning_past(int64_t count, int64_t free_count, int64_t per_thinning) {
  return larger(count - free_count + per_thinning - 1, 0) / per_thinning;
}

static inline int64_t thinning_of(Allowance* allowance, int64_t now) {
  const uint64_t owed = larger(PEEK(allowance->full_at) - now, 0);
  return thinning_past(owed >> __builtin_ctzll(allowance->nanoseconds_per_sample), allowance->burst,
                       kSamplesPerThinning);
}

static void charge(Allowance* allowance, int64_t now) {
  if (PEEK(allowance->full_at) < now) atomic_store_explicit(&allowance->full_at, now, memory_order_relaxed);
  atomic_fetch_add_explicit(&allowance->full_at, allowance->nanoseconds_per_sample, memory_order_relaxed);
}

// Small sizes differ by 16 bytes, and the rest by a quarter.
static uint64_t site_of(uint64_t call_site, size_t size) {
  const int dropped_bits = size < 512 ? 4 : 61 - __builtin_clzll(size);
  return scrambled(call_site + (size >> dropped_bits << dropped_bits) * 0x9e3779b97f4a7c15) >> (64 - SAMPLER_SITE_BITS);
}

static Draw thin(size_t size, uint64_t call_site) {
  const uint64_t index = site_of(call_site, size);
  const int64_t now = coarse_nanoseconds();
  const int64_t live = PEEK(sites[index].live);
  const int64_t earned =
      kThinningPerStrike * larger(PEEK(sites[index].wasted) - kForgivenDeaths - kDeathsPerSurvivor * live, 0);
  const int64_t common = thinning_of(&common_allowance, now);
  // A large program has thousands of sites, and trying each at the full rate would slow its first minutes.
  const int64_t unproven = live == 0 ? smaller(thinning_of(&waste_allowance, now), kMostUnprovenThinning) : 0;
  const int64_t favour = larger(earned + unproven, thinning_of(&favoured_allowance, now));
  const bool favoured = favour < larger(common, 1);
  int64_t thinning = favoured ? favour : common;
  thinning = larger(thinning, thinning_past(live, kFullSiteSamples, kSiteSamplesPerThinning));
  thinning = larger(thinning, thinning_past(PEEK(live_samples), kFullTableSamples, kTableSamplesPerThinning));
  thinning = smaller(thinning, SAMPLER_MOST_THINNING);

  const uint64_t interval = (uint64_t)SAMPLER_INTERVAL << thinning;
  if ((next_random() & (interval - 1)) >= (uint64_t)larger(size, SAMPLER_INTERVAL)) return (Draw){};
  charge(favoured ? &favoured_allowance : &common_allowance, now);
  return (Draw){{.size = size, .site = index, .thinning = thinning, .favoured = favoured}};
}

static void seed_thread() {
  static _Atomic uint64_t threads;
  thread_state.random = scrambled((uint64_t)&thread_state + coarse_nanoseconds()) + scrambled(++threads);
}

void skip_draw() { thread_state.bytes_left = next_gap(); }

Draw draw(size_t size, uint64_t call_site) {
  if (!may_sample()) {
    thread_state.bytes_left = UINT64_MAX;
    return (Draw){};
  }
  if (thread_state.random == 0) {
    seed_thread();
    skip_draw();
    if (passes_unsampled(size)) return (Draw){};
  }
  skip_draw();
  return size != 0 && size >> SAMPLER_SIZE_BITS == 0 ? thin(size, call_site) : (Draw){};
}

Draw draw_certainly(size_t size, uint64_t call_site) {
  return (Draw){{.size = size, .site = site_of(call_site, size)}};
}

void count_birth(struct sampler_facts facts) {
  ++sites[facts.site].live;
  ++live_samples;
}

void count_death(struct sampler_facts facts) {
  Site* site = &sites[facts.site];
  --site->live;
  --live_samples;
  if (!facts.favoured) return;
  charge(&waste_allowance, coarse_nanoseconds());
  if (PEEK(site->wasted) < INT16_MAX) ++site->wasted;
}
