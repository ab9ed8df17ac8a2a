#include "agent/sampler/start.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "agent/sampler/allocator.h"
#include "agent/sampler/python.h"
#include "agent/sampler/samples.h"

// Shells and small tools stay under it, and cost the daemon nothing. CPython has started by the time it gets there.
static constexpr int64_t kWorthProbingBytes = 2 << 20;
static constexpr int64_t kSecond = 1'000'000'000;
static constexpr int64_t kLongestStart = 11 * kSecond;
static constexpr int64_t kLongestWait = 3 * kSecond;

alignas(sizeof(struct sampler_header)) struct sampler_header header = {.magic = SAMPLER_MAGIC};

static int (*read_clock)(clockid_t, struct timespec*);
static int64_t wait_until;
static pid_t first_pid;
static _Atomic int64_t held_bytes;

[[gnu::weak]] void __asan_init(), __hwasan_init(), __lsan_init(), __msan_init(), __tsan_init();

// AddressSanitizer otherwise refuses to run behind any preloaded library. Its calls all pass through this one.
[[gnu::visibility("default")]] const char* __asan_default_options() { return "verify_asan_link_order=0"; }

static bool is_sanitized() { return __asan_init || __hwasan_init || __lsan_init || __msan_init || __tsan_init; }

bool may_sample() { return header.state != SAMPLER_SHADOWED && !is_sanitized(); }

int64_t coarse_nanoseconds() {
  struct timespec now = {};
  if (read_clock) read_clock(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

// The daemon hears of a new program at once, and of a fork only later.
static void await_probe() {
  const int64_t began = coarse_nanoseconds();
  if (began >= wait_until || getpid() != first_pid) return;
  const int saved_errno = errno;
  while (!is_probed() && coarse_nanoseconds() - began < kLongestWait) {
    // Not nanosleep(), at which a thread can be cancelled.
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = kSecond / 1000}, nullptr);
  }
  errno = saved_errno;
}

void count_held(uint64_t size, int change) {
  if (__atomic_load_n(&header.state, __ATOMIC_RELAXED) > SAMPLER_SMALL) return;
  const int64_t held = held_bytes += change * (int64_t)(size > SAMPLER_INTERVAL ? size : SAMPLER_INTERVAL);
  if (held >= kWorthProbingBytes && __sync_bool_compare_and_swap(&header.state, SAMPLER_SMALL, SAMPLER_READY)) {
    await_probe();
  }
}

// strtoull() has a recent symbol version under C23.
static uint64_t number_in(const char* variable) {
  uint64_t number = 0;
  for (const char* digit = getenv(variable); digit && *digit >= '0' && *digit <= '9'; ++digit) {
    number = 10 * number + (*digit - '0');
  }
  return number;
}

// A prolog and `leakctl run` may each have preloaded one, and a block must count once.
static bool is_first_sampler() {
  Dl_info first, own;
  return !dladdr(dlsym(RTLD_DEFAULT, SAMPLER_MARK_SYMBOL), &first) || !dladdr(&header, &own) ||
         first.dli_fbase == own.dli_fbase;
}

[[gnu::constructor]] static void start() {
  header.run = number_in(SAMPLER_RUN_VARIABLE);
  if (is_sanitized()) {
    header.state = SAMPLER_SANITIZED;
    return;
  }
  const int saved_errno = errno;
  // The C library's own: one that is preloaded, such as libfaketime's, may allocate or stand still.
  read_clock = dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "clock_gettime");
  wait_until = number_in(SAMPLER_WAIT_VARIABLE) * kSecond;
  // srun and ssh carry the variable to machines with other clocks.
  if (wait_until > coarse_nanoseconds() + kLongestStart) wait_until = 0;
  first_pid = getpid();
  header.slots = (uint64_t)sample_slots;
  if (!is_first_sampler()) header.magic = 0;
  const bool wraps = header.magic && wraps_allocator();
  if (wraps) {
    wrap_python_objects();
    examine_operator_new();
  }
  header.misses_new = allocator_answers_new && !WRAPS_OPERATORS;
  __atomic_store_n(&header.state, wraps ? SAMPLER_SMALL : SAMPLER_SHADOWED, __ATOMIC_RELEASE);
  dlerror();
  errno = saved_errno;
}
