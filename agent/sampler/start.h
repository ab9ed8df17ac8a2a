#pragma once

// The library's state as a whole, and how it meets the daemon.

#include "agent/sampler/contract.h"

// The oldest versions, so that the library loads in a container with an older glibc than it was built against.
__asm__(
    ".symver dlsym,dlsym@GLIBC_2.2.5\n.symver dlopen,dlopen@GLIBC_2.2.5\n.symver dladdr,dladdr@GLIBC_2.2.5\n"
    ".symver dlerror,dlerror@GLIBC_2.2.5");

[[gnu::visibility("hidden")]] extern struct sampler_header header;

bool may_sample();

// 0 until the library's constructor has run.
int64_t coarse_nanoseconds();

// `change` is 1 before a sample is reported, and -1 after its free. The one that makes the process worth a probe waits
// for that probe, if `leakctl run` has said that a daemon is coming.
void count_held(uint64_t size, int change);
