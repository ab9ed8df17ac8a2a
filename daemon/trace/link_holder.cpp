#include "daemon/trace/link_holder.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <ctime>
#include <ranges>

#include "common/clock.h"

namespace leakd {
namespace {

constexpr Seconds kTimeToAttach{10};

#ifdef __SANITIZE_THREAD__
constexpr int kSharedMemory = 0;  // ThreadSanitizer takes every clone for a fork
#else
constexpr int kSharedMemory = CLONE_VM;
#endif

struct LinkRequest {
  ProbeMethod method;
  int program;
  std::string path;
  bool at_return;
  std::vector<uint64_t> offsets;
  std::vector<uint64_t> cookies;
  std::vector<uint64_t> idle_cookies;

  void add(uint64_t offset, probe_spec spec) {
    offsets.push_back(offset);
    cookies.push_back(std::bit_cast<uint64_t>(spec));
    idle_cookies.push_back(std::bit_cast<uint64_t>(probe_spec{.role = ROLE_NONE}));
  }
};

// All that the child needs, made beforehand, as it may not allocate.
struct Orders {
  pid_t target;
  uint32_t event_type = 0;
  std::vector<LinkRequest> requests;
  std::vector<int> keep_open;
};

// A new end of the lease, or, without one, an order.
struct Message {
  Seconds expiry{};
  uint64_t which = 0;
  uint64_t value = 0;
};

Result<Orders> write_orders(pid_t target, const ProbePlan& plan, ProbeMethod method, LinkHolder::Programs programs) {
  Orders orders{.target = target, .keep_open = {programs.entry, programs.exit}};
  if (method == ProbeMethod::kPerf) {
    const auto type = read_file("/sys/bus/event_source/devices/uprobe/type");
    if (!type) return fail(Failure::kUnsupported, "the kernel has no uprobes; use one with CONFIG_UPROBE_EVENTS");
    orders.event_type = std::stoul(*type);
  }
  for (const auto& [file, probes] : plan) {
    orders.keep_open.push_back(file);
    // In any other process that hits its breakpoint, a session takes a return probe without asking its program. So
    // only functions that can bear one get a session.
    const bool session = method == ProbeMethod::kSession;
    LinkRequest entries{session ? ProbeMethod::kMulti : method, programs.entry, std::format("/proc/self/fd/{}", file),
                        false};
    LinkRequest returns{method, programs.exit, entries.path, !session};
    for (const auto& [offset, spec] : probes) {
      if (takes_return_probe(spec)) returns.add(offset, spec);
      if (!takes_return_probe(spec) || !session) entries.add(offset, spec);
    }
    for (LinkRequest* request : {&entries, &returns}) {
      if (!request->offsets.empty()) orders.requests.push_back(std::move(*request));
    }
  }
  return orders;
}

// Returns 0 or an errno. The links stay open until the process ends.
int place_probes(const Orders& orders) {
  for (const auto& [method, program, path, at_return, offsets, cookies, idle_cookies] : orders.requests) {
    if (method != ProbeMethod::kPerf) {
      if (link_many(method, program, orders.target, path.c_str(), offsets, cookies, at_return) < 0) return errno;
      continue;
    }
    for (const auto [offset, cookie] : std::views::zip(offsets, cookies)) {
      if (link_one(orders.event_type, program, orders.target, path.c_str(), offset, cookie, at_return) < 0)
        return errno;
    }
  }
  return 0;
}

// When any link closes, the kernel takes its breakpoints out of every process that no other link wants them in.
int clear_inherited_probes(const Orders& orders) {
  for (const LinkRequest& request : orders.requests) {
    if (request.at_return) continue;
    const Fd idle_link(link_many(request.method, request.program, orders.target, request.path.c_str(), request.offsets,
                                 request.idle_cookies, false));
    if (!idle_link) return errno;
  }
  return 0;
}

void close_all_but(std::span<const int> kept) {
  int next = 0;
  for (const int descriptor : kept) {
    if (descriptor > next) close_range(next, descriptor - 1, 0);
    next = descriptor + 1;
  }
  close_range(next, ~0U, 0);
}

[[noreturn]] void hold_links(const LinkHolder::Work& work, int channel) {
  prctl(PR_SET_NAME, "leakd-probes");
  close_all_but(work.keep_open);
  sigevent on_expiry{.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
  timer_t timer{};
  if (timer_create(CLOCK_MONOTONIC, &on_expiry, &timer) != 0) _exit(1);
  const auto die_at = [&](Seconds moment) {
    const int64_t nanoseconds = std::chrono::ceil<std::chrono::nanoseconds>(moment).count();
    const itimerspec when{.it_value = {nanoseconds / std::nano::den, nanoseconds % std::nano::den}};
    if (timer_settime(timer, TIMER_ABSTIME, &when, nullptr) != 0) _exit(1);
  };

  die_at(monotonic_now() + kTimeToAttach);
  const auto answer = [&](int failure) { send(channel, &failure, sizeof failure, MSG_NOSIGNAL); };
  const int failure = work.set_up();
  die_at(monotonic_now() + LinkHolder::kLongestLease);
  answer(failure);
  for (Message message; TEMP_FAILURE_RETRY(recv(channel, &message, sizeof message, 0)) == sizeof message;) {
    if (message.expiry == Seconds::zero()) {
      answer(work.obey(message.which, message.value));
    } else {
      die_at(message.expiry);
    }
  }
  _exit(0);
}

// The child uses this thread's own state, such as errno, so after the clone this only closes and waits.
void host_child(const LinkHolder::Work& work, int channel, pid_t* child_id) {
  std::pair errand(&work, channel);
  alignas(16) std::array<std::byte, 64 << 10> stack;
  const auto run = [](void* given) -> int {
    const auto [its_work, its_channel] = *static_cast<decltype(errand)*>(given);
    hold_links(*its_work, its_channel);
  };
  const pid_t child =
      clone(run, stack.data() + stack.size(), kSharedMemory | CLONE_PARENT_SETTID | SIGCHLD, &errand, child_id);
  if (child < 0) send(channel, &errno, sizeof errno, MSG_NOSIGNAL);
  close(channel);
  siginfo_t ending;
  while (child > 0 && syscall(SYS_waitid, P_PID, child, &ending, WEXITED | WNOWAIT, nullptr) != 0 && errno == EINTR)
    continue;
}

}  // namespace

Result<std::unique_ptr<LinkHolder>> LinkHolder::attach(pid_t target, const ProbePlan& plan, ProbeMethod method,
                                                       Programs programs) {
  auto written = write_orders(target, plan, method, programs);
  if (!written) return std::unexpected(written.error());
  const auto orders = std::make_shared<const Orders>(std::move(*written));
  return start({orders->keep_open, [=] { return place_probes(*orders); },
                [=](uint32_t, uint64_t) { return method == ProbeMethod::kPerf ? 0 : clear_inherited_probes(*orders); }},
               std::format("cannot place probes in process {}", target));
}

Result<std::unique_ptr<LinkHolder>> LinkHolder::start(Work work, std::string_view what) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return fail_errno("socketpair");
  Fd ours(ends[0]);
  const int theirs = ends[1];  // the host closes it
  work.keep_open.push_back(theirs);
  std::ranges::sort(work.keep_open);

  std::unique_ptr<LinkHolder> holder(new LinkHolder(std::move(ours)));
  const auto hosted = unless_out_of_threads([&] -> Result<> {
    holder->host_ = std::jthread(host_child, std::move(work), theirs, &holder->child_);
    return {};
  });
  if (!hosted) {
    close(theirs);
    return std::unexpected(hosted.error());
  }
  if (const int failure = holder->await_answer(); failure != 0) return fail_errno(what, failure);
  holder->expiry_ = monotonic_now() + kLongestLease;
  return holder;
}

LinkHolder::~LinkHolder() {
  if (child_ < 0) return;
  kill(child_, SIGKILL);
  host_.join();
  TEMP_FAILURE_RETRY(waitpid(child_, nullptr, 0));
}

bool LinkHolder::renew(Seconds lease) {
  const Seconds now = monotonic_now();
  if (now >= expiry_) return false;
  expiry_ = now + std::min(lease, kLongestLease);
  const Message message{.expiry = expiry_};
  return send(channel_.get(), &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof message;
}

bool LinkHolder::order(uint32_t which, uint64_t value) {
  const Message message{.which = which, .value = value};
  return send(channel_.get(), &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof message &&
         await_answer() == 0;
}

// The lease bounds the wait.
int LinkHolder::await_answer() const {
  int failure = ETIMEDOUT;
  TEMP_FAILURE_RETRY(recv(channel_.get(), &failure, sizeof failure, 0));
  return failure;
}

}  // namespace leakd
