#pragma once

// The contract between the CUPTI library and the daemon. The library reports by calling
//
//   void leakd_cupti_mark(uint64_t what, uint64_t address, uint64_t bytes, uint64_t device_ordinal, const void* uuid16)
//
// which does nothing, and the daemon probes that function. The ordinal is the job's own. `uuid16` points to the
// device's 16 bytes of UUID, or is null where the driver did not give them.

#define LEAKD_MARK_SYMBOL "leakd_cupti_mark"

enum leakd_mark {
  LEAKD_MARK_ALLOCATED = 1,  // device memory that no driver entry may have shown; a known address is to be ignored
  LEAKD_MARK_FREED = 2,      // an unknown address is to be ignored
  LEAKD_MARK_POOL_SIZE = 3,  // `address` names a stream-ordered pool, and `bytes` is all the memory that now backs it
  LEAKD_MARK_DEVICE = 4,     // the ordinal has this UUID
};
