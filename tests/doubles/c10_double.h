// A double of PyTorch's CUDA caching allocator.
#pragma once

#include <stddef.h>

// Null if the device is full even without the cache.
void* c10_double_allocate(int device, size_t bytes);
void c10_double_free(void* pointer);

size_t c10_double_allocated(int device);  // torch.cuda.memory_allocated
size_t c10_double_reserved(int device);   // torch.cuda.memory_reserved
