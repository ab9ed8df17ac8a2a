#pragma once

#include <cuda.h>

// The driver's entries that the library calls. All only read, and none has a callback enabled.
#define DRIVER_ENTRIES(EACH)         \
  EACH(cuDeviceGetCount)             \
  EACH(cuDeviceGetGraphMemAttribute) \
  EACH(cuGraphGetNodes)              \
  EACH(cuGraphMemAllocNodeGetParams) \
  EACH(cuGraphMemFreeNodeGetParams)  \
  EACH(cuGraphNodeGetType)           \
  EACH(cuMemPoolGetAttribute)        \
  EACH(cuPointerGetAttributes)       \
  EACH(cuThreadExchangeStreamCaptureMode)

typedef struct {
#define DECLARE_ENTRY(name) typeof (&(name))(name);
  DRIVER_ENTRIES(DECLARE_ENTRY)
  CUresult (*get_uuid)(CUuuid*, CUdevice);  // of the MIG instance, where there is one
} Driver;

extern Driver driver;

// Returns what is missing, or null.
const char* find_driver();
