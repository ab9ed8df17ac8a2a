#pragma once

// The C allocator's functions, each of which passes its call on to the next library that has one.

#include "agent/sampler/draws.h"

// Looks the functions up, as it must before any call passes unsampled. False inside the lookup, which may allocate.
bool find_next();

// Whether the job's calls of malloc and free come here.
bool wraps_allocator();

// Without a call of malloc. It is known after examine_operator_new().
[[gnu::visibility("hidden")]] extern bool allocator_answers_new;
void examine_operator_new();

// Until end_borrowing(), the thread's next new block is not sampled. That then says whether `block` is the one.
void begin_borrowing();
bool end_borrowing(const void* block);
