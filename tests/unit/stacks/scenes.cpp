// Stops in the scene that its argument names: it writes its registers as an allocator's caller would have them, and
// waits for a byte. Tests find lines by the names in their comments.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>

// Keeps the call before it from becoming a jump.
#define STAY() asm volatile("" ::: "memory")

extern "C" {

[[gnu::noinline]] void stop_here() {
  ucontext_t context;
  getcontext(&context);
  const greg_t* all = context.uc_mcontext.gregs;
  const greg_t registers[] = {all[REG_RIP], all[REG_RSP], all[REG_RBP], all[REG_RBX],
                              all[REG_R12], all[REG_R13], all[REG_R14], all[REG_R15]};
  char reply = 0;
  if (write(1, registers, sizeof registers) < 0 || read(0, &reply, 1) != 1) _exit(0);
}

// These three have no unwind rules. The last two keep no frame pointer either.
void with_frame_pointer(void (*)());
void with_outer_frame_pointer(void (*)());
void with_false_frame_pointer(void (*)());
extern const char with_frame_pointer_end[];
asm(R"(
  .pushsection .text
with_frame_pointer:
  push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
with_frame_pointer_end:
with_outer_frame_pointer:
  push %rax; call *%rdi; pop %rax; ret
with_false_frame_pointer:
  push %rbp; lea with_frame_pointer+4(%rip), %rax; push %rax; push %rax
  mov %rsp, %rbp; call *%rdi; add $16, %rsp; pop %rbp; ret
  .popsection
)");
}

namespace shop {
namespace {
[[gnu::always_inline]] inline void innermost() {
  stop_here();  // @innermost
  STAY();
}
}  // namespace

struct Cart {
  [[gnu::always_inline]] static void fill() {
    innermost();  // @fill
    STAY();
  }
};

template <typename T>
[[gnu::noinline]] T checkout(T count) {
  Cart::fill();  // @checkout
  return count + 1;
}
}  // namespace shop

namespace {

volatile int one = 1;

[[gnu::noinline]] void through_header() {
  const int items[] = {1, 2, 3};
  std::for_each(items, items + one, [](int) { stop_here(); });  // @header
  STAY();
}

[[gnu::noinline]] void recurse(long depth) {
  depth > 0 ? recurse(depth - 1) : stop_here();
  STAY();
}

// Both alignment and alloca make GCC describe the frame with expressions.
[[gnu::noinline]] void realigned(void (*next)()) {
  alignas(128) char aligned[128];
  void* sized = __builtin_alloca(one * 100UL);
  asm volatile("" ::"r"(aligned), "r"(sized) : "memory");
  next();
  STAY();
}

[[gnu::noinline]] void keeps_frame_pointer() {
  asm volatile("" ::"r"(__builtin_frame_address(0)));
  with_outer_frame_pointer(stop_here);
  STAY();
}

void on_signal(int) {
  stop_here();
  STAY();
}

[[gnu::noinline]] void crash() {
  __builtin_trap();  // @crash
}

// Stops after every instruction of the PLT, the loader's lazy binding, libc, the vdso and a realigned frame.
[[gnu::noinline]] void single_step() {
  signal(SIGTRAP, on_signal);
  // The kernel sets the trap flag on return from the handler, so no instruction here moves the stack unannounced.
  struct sigaction start{};
  start.sa_flags = SA_SIGINFO;
  start.sa_sigaction = [](int, siginfo_t*, void* context) {
    static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL] ^= 0x100;
  };
  sigaction(SIGUSR1, &start, nullptr);
  raise(SIGUSR1);
  realigned([] { time(nullptr); });
  raise(SIGUSR1);
}

void generated_code() {
  const auto* start = reinterpret_cast<const char*>(with_frame_pointer);
  void* copy = mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memcpy(copy, start, with_frame_pointer_end - start);
  reinterpret_cast<decltype(&with_frame_pointer)>(copy)(stop_here);
}

void* thread_main(void*) {
  shop::checkout<int>(one);
  return nullptr;
}

}  // namespace

int main(int, char** arguments) {
  const auto is = [&](const char* scene) { return std::strcmp(arguments[1], scene) == 0; };
  if (is("inlined")) shop::checkout<int>(one);  // @main
  if (is("header")) through_header();
  if (is("deep")) recurse(std::strtol(arguments[2], nullptr, 10));
  if (is("realigned")) realigned(stop_here);
  if (is("steps")) single_step();
  if (is("frame_pointer")) with_frame_pointer(stop_here);
  if (is("outer_frame_pointer")) keeps_frame_pointer();
  if (is("false_frame_pointer")) with_false_frame_pointer(stop_here);
  if (is("generated")) generated_code();
  if (is("signal")) {
    signal(SIGILL, on_signal);
    crash();
  }
  if (is("thread")) {
    pthread_t thread;
    pthread_create(&thread, nullptr, thread_main, nullptr);
    pthread_join(thread, nullptr);
  }
  if (is("dlopen")) {
    stop_here();
    dlopen(arguments[2], RTLD_NOW);
    stop_here();
  }
  if (is("nobody") && setgid(65534) == 0 && setuid(65534) == 0) stop_here();
  return 0;
}
