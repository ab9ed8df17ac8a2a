// jemalloc, tcmalloc and mimalloc answer C++'s new and delete by themselves. Only libleakd_sampler_cxx has these
// wrappers: without such an allocator they would replace the operators that a plugin keeps to itself.
#include <dlfcn.h>

#include "agent/sampler/allocator.h"
#include "agent/sampler/samples.h"
#include "agent/sampler/start.h"

// No operator has more than two arguments after the first, and all come in registers.
typedef void* New(size_t size, size_t second, size_t third);
typedef void Delete(void* block, size_t second, size_t third);

// An allocator may lack the newer forms, in a job that loads its C++ runtime privately.
static void* find_operator(const char* name) {
  find_next();
  void* found = dlsym(RTLD_NEXT, name);
  return found ? found : dlsym(dlopen("libstdc++.so.6", RTLD_LAZY), name);
}

// Found at the start where possible: later, dlsym may meet the loader's lock or free the job's dlerror text.
#define KEEP_NEXT_OPERATOR(type, name)                     \
  static type* _Atomic next##name;                         \
  [[gnu::constructor]] static void find##name() {          \
    if (find_next()) next##name = dlsym(RTLD_NEXT, #name); \
    dlerror();                                             \
  }

#define NEXT_OPERATOR(name) (next##name ? next##name : (next##name = find_operator(#name)))

// An operator that calls malloc is counted there.
#define WRAP_NEW(name)                                                                  \
  KEEP_NEXT_OPERATOR(New, name)                                                         \
  [[gnu::visibility("default")]] void* name(size_t size, size_t second, size_t third) { \
    New* next_new = NEXT_OPERATOR(name);                                                \
    if (passes_unsampled(size)) return next_new(size, second, third);                   \
    void* block = next_new(size, second, third);                                        \
    const Draw drawn = draw(allocator_answers_new ? size : 0, CALL_SITE);               \
    if (block && drawn.word) remember((uint64_t)block, drawn);                          \
    return block;                                                                       \
  }

#define WRAP_DELETE(name)                                                              \
  KEEP_NEXT_OPERATOR(Delete, name)                                                     \
  [[gnu::visibility("default")]] void name(void* block, size_t second, size_t third) { \
    if (may_be_sampled((uint64_t)block)) forget((uint64_t)block);                      \
    NEXT_OPERATOR(name)(block, second, third);                                         \
  }

// Each form for one object, and for an array.
#define WRAP_NEWS(arguments) WRAP_NEW(_Znw##arguments) WRAP_NEW(_Zna##arguments)
#define WRAP_DELETES(arguments) WRAP_DELETE(_Zdl##arguments) WRAP_DELETE(_Zda##arguments)

WRAP_NEWS(m)
WRAP_NEWS(mRKSt9nothrow_t)
WRAP_NEWS(mSt11align_val_t)
WRAP_NEWS(mSt11align_val_tRKSt9nothrow_t)
WRAP_DELETES(Pv)
WRAP_DELETES(Pvm)
WRAP_DELETES(PvRKSt9nothrow_t)
WRAP_DELETES(PvSt11align_val_t)
WRAP_DELETES(PvmSt11align_val_t)
WRAP_DELETES(PvSt11align_val_tRKSt9nothrow_t)
