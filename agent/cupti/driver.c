#include "agent/cupti/driver.h"

#include <dlfcn.h>

Driver driver;

const char* find_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (!library) return "libcuda.so.1";
#define FIND_AS(field, symbol)            \
  driver.field = dlsym(library, #symbol); \
  if (!driver.field) return #symbol;
#define FIND_ENTRY(name) FIND_AS(name, name)
  DRIVER_ENTRIES(FIND_ENTRY)
  FIND_AS(get_uuid, cuDeviceGetUuid_v2)
  return nullptr;
}
