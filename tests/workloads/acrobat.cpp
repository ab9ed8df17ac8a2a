// Does one thing that tracers are known to break, over and over, until its input closes. Each lap must give the same
// sum as the first, which it prints. It ends by printing how many laps it ran.
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <map>
#include <new>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "work.h"

namespace {

using Sum = unsigned long;

// It depends on every argument reaching the allocator, and on every result coming back.
Sum churn(Sum seed) {
  Sum sum = seed;
  for (size_t size = 8 + seed % 8; size < 300000; size *= 5) {
    auto* bytes = static_cast<unsigned char*>(calloc(size, 2));
    bytes[size] = sum;
    bytes = static_cast<unsigned char*>(realloc(bytes, 3 * size));
    void* aligned = nullptr;
    sum = sum * 31 + bytes[size] + bytes[0] + posix_memalign(&aligned, 256, size);
    sum += reinterpret_cast<size_t>(fill(aligned, size)) % 256;
    free(aligned);
    free(bytes);
  }
  return sum;
}

Sum status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

Sum forks() {
  const pid_t child = fork();
  if (child == 0) _exit(churn(1) % 100);
  char program[] = "/proc/self/exe", trick[] = "child";
  char* arguments[] = {program, trick, nullptr};
  pid_t spawned = -1;
  posix_spawn(&spawned, program, nullptr, nullptr, arguments, environ);
  return status_of(child) * 65536 + status_of(spawned);
}

// Exceptions are allocated with malloc, and these come from inside operator new.
Sum throws() {
  Sum sum = churn(2);
  for (const std::new_handler handler : {std::new_handler(), +[] { throw std::length_error("no room"); }}) {
    std::set_new_handler(handler);
    try {
      const std::vector<Sum> unwound(100, sum);
      volatile size_t too_much = size_t{1} << 60;
      fill(operator new(too_much), 1);
    } catch (const std::bad_alloc&) {
      sum = sum * 3 + churn(3);
    } catch (const std::length_error&) {
      sum = sum * 5 + churn(4);
    }
  }
  return sum;
}

// posix_memalign writes its result last, with no lock held. The fault leaves a probed call that never returns.
Sum jumps() {
  static sigjmp_buf back;
  static void* const forbidden = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  signal(SIGSEGV, [](int) { siglongjmp(back, 1); });
  if (sigsetjmp(back, 1) == 0) return posix_memalign(static_cast<void**>(forbidden), 16, 16);
  signal(SIGSEGV, SIG_DFL);
  return churn(5);
}

// One fiber's stack is below the thread's and one is within it. Each is copied away while it rests, as greenlets are.
Sum switches() {
  constexpr size_t kStack = 128 << 10;
  static char low[kStack];
  static ucontext_t home, fibers[2];
  static Sum sum;
  char high[kStack];
  char* const stacks[] = {low, high};
  sum = 0;
  for (int which : {0, 1}) {
    getcontext(&fibers[which]);
    fibers[which].uc_stack = {.ss_sp = stacks[which], .ss_size = kStack};
    const auto body = +[](int own) {
      for (;; swapcontext(&fibers[own], &home)) sum = churn(sum + own);
    };
    makecontext(&fibers[which], reinterpret_cast<void (*)()>(body), 1, which);
  }
  for (int turn = 0; turn < 4; ++turn) {
    char* const stack = stacks[turn % 2];
    swapcontext(&home, &fibers[turn % 2]);
    const std::vector<char> saved(stack, stack + kStack);
    fill(stack, kStack);
    sum = churn(sum);
    memcpy(stack, saved.data(), kStack);
  }
  return sum;
}

// Threads that return, exit and are cancelled, and a process that exits while its threads allocate.
Sum exits() {
  std::atomic<Sum> sum = 0;
  std::thread([&] { sum += churn(6); }).join();
  std::thread([&] { sum += churn(7), pthread_exit(nullptr); }).join();
  std::thread cancelled([] {
    for (;; pthread_testcancel()) churn(8);
  });
  pthread_cancel(cancelled.native_handle());
  cancelled.join();
  const pid_t child = fork();
  if (child == 0) {
    std::thread([] {
      for (;;) churn(9);
    }).detach();
    _exit(churn(10) % 100);
  }
  return sum + status_of(child);
}

}  // namespace

// After an exec, the arguments carry the first sum and the laps so far.
int main(int count, char** arguments) {
  const std::string name = arguments[1];
  if (name == "child") return churn(11) % 100;
  const std::map<std::string, Sum (*)()> tricks{{"fork", forks},     {"exec", [] { return churn(12); }},
                                                {"throw", throws},   {"longjmp", jumps},
                                                {"fiber", switches}, {"exit", exits}};
  const auto trick = tricks.at(name);
  const Sum first = count > 2 ? std::stoul(arguments[2]) : trick();
  Sum laps = count > 2 ? std::stoul(arguments[3]) : 0;
  setlinebuf(stdout);
  if (count == 2) printf("%lu\n", first);
  for (pollfd input{.fd = STDIN_FILENO, .events = POLLIN}; poll(&input, 1, 20) <= 0;) {
    if (trick() != first) return 3;
    if (++laps % 25 == 0 && name == "exec") {
      execl(arguments[0], arguments[0], "exec", std::to_string(first).c_str(), std::to_string(laps).c_str(), nullptr);
      return 4;
    }
  }
  printf("%lu\n", laps);
}
