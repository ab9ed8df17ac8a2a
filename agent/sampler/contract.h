#pragma once

// The contract between the sampler and the daemon. The library reports by calling
//
//   void leakd_sampler_mark(uint64_t address, uint64_t size, uint64_t facts)
//
// which does nothing, and the daemon probes that function. `facts` are a sampler_facts, or 0 for a free. The library
// also keeps its live samples in a table, from which a daemon that comes late learns what it has missed.

#include <stdint.h>

#define SAMPLER_LIBRARY "libleakd_sampler"
#define SAMPLER_MARK_SYMBOL "leakd_sampler_mark"
#define SAMPLER_RUN_VARIABLE "LEAKD_RUN"          // a number that tells one `leakctl run` from another
#define SAMPLER_WAIT_VARIABLE "LEAKD_WAIT_UNTIL"  // a second of CLOCK_MONOTONIC, until which a daemon is worth a wait
#define SAMPLER_MAGIC 0x31706d61736b656cULL       // its top byte is the version of this contract

enum {
  // A block is a candidate with the chance 1 - exp(-size / SAMPLER_INTERVAL), and a candidate is sampled with the
  // chance min(1, max(size, SAMPLER_INTERVAL) / (SAMPLER_INTERVAL << thinning)).
  SAMPLER_INTERVAL = 16 << 10,
  SAMPLER_MOST_THINNING = 31,
  SAMPLER_SITE_BITS = 15,
  SAMPLER_SIZE_BITS = 41,
  SAMPLER_POOL_SHIFT = 56,  // above this, an address holds 0 for the heap, or 1 + the device of PyTorch's pool

  SAMPLER_BUCKET_SLOTS = 8,
  SAMPLER_FIRST_LEVEL_SLOTS = 1 << 10,  // each level has four times as many as the one before
  SAMPLER_LEVELS = 5,
  SAMPLER_SLOTS = SAMPLER_FIRST_LEVEL_SLOTS * (((1 << 2 * SAMPLER_LEVELS) - 1) / 3),
};

struct sampler_facts {
  uint64_t size : SAMPLER_SIZE_BITS;  // as requested; never 0
  uint64_t site : SAMPLER_SITE_BITS;
  uint64_t thinning : 5;
  uint64_t favoured : 1;
  uint64_t python_object : 1;  // it stands for blocks of CPython's object allocator
  uint64_t unused : 1;
};

struct sampler_slot {
  uint64_t address;  // 0 while it is free
  uint64_t facts;    // 0 until it is filled
};

enum sampler_state {
  SAMPLER_STARTING,
  SAMPLER_SMALL,      // it holds too little to be worth a probe
  SAMPLER_READY,      // for probes
  SAMPLER_SHADOWED,   // another malloc is found before the library's
  SAMPLER_SANITIZED,  // a sanitizer owns the heap
};

// It lies in the library's writable data, aligned to its size, and is found by its magic.
struct sampler_header {
  uint64_t magic;
  uint64_t state;
  uint64_t run;
  uint64_t slots;         // the table's address
  uint64_t slots_in_use;  // none after these has ever been filled
  uint64_t dropped;       // samples that found no slot
  uint64_t misses_new;    // the allocator has an operator new of its own, which the library does not wrap
  uint64_t unused;
};
