#include "daemon/stacks/worker_process.h"

#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <mutex>
#include <ranges>

#include "daemon/stacks/worker/nursery.h"

namespace leakd {
namespace {

constexpr Seconds kTimeToStart{30};
constexpr Seconds kTimeToDie{0.5};
constexpr Seconds kTimeToDownload{120};

int own_argument_count = 1;

// Before main, so that every program that can start workers can be one, and has set up nothing else by then.
[[gnu::constructor(200)]] void become_nursery_if_told(int count, char** arguments) {
  own_argument_count = count;
  if (count == 2 && arguments[1] == kNurseryFlag) run_nursery(Channel(Fd(kNurseryChannel)));
}

// Where the loader was told to run leakd, its own words come first.
std::vector<std::string> nursery_command() {
  const std::string line = read_file("/proc/self/cmdline").value_or("");
  auto words = line | std::views::split('\0') | std::ranges::to<std::vector<std::string>>();
  words.resize(std::max<ptrdiff_t>(1, std::ssize(words) - own_argument_count));
  words.emplace_back(kNurseryFlag);
  return words;
}

std::vector<std::string> variables_with(std::initializer_list<std::string_view> parts) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view name = std::string_view(*variable).substr(0, std::strcspn(*variable, "="));
    if (std::ranges::any_of(parts, [&](auto part) { return name.contains(part); })) variables.emplace_back(*variable);
  }
  return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

class Nursery {
 public:
  // The one that runs, unless that is `broken`.
  static Result<std::shared_ptr<Nursery>> get(const Nursery* broken) {
    static std::mutex mutex;
    static std::weak_ptr<Nursery> running;
    const std::scoped_lock lock(mutex);
    if (auto nursery = running.lock(); nursery && nursery.get() != broken) return nursery;
    auto nursery = std::make_shared<Nursery>();
    if (const auto started = nursery->start(); !started) return std::unexpected(started.error());
    running = nursery;
    return nursery;
  }

  ~Nursery() {
    if (pid_ == 0) return;
    kill(pid_, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  }

  // Gives the worker's pidfd.
  Result<Fd> fork_worker(const WorkerOrder& order, Channel& channel) {
    auto ends = Channel::make_pair();
    if (!ends) return std::unexpected(ends.error());
    channel = std::move(ends->first);
    Patience patience{kTimeToStart};
    std::unique_lock lock(mutex_);
    const auto sent = channel_.send(order, patience, Channel(std::move(ends->second)).fd());
    lock.unlock();
    return sent.and_then([&] { return channel.receive_file(patience); });
  }

 private:
  Result<> start() {
    auto ends = Channel::make_pair();
    if (!ends) return std::unexpected(ends.error());
    channel_ = std::move(ends->first);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends->second.fd(), kNurseryChannel);
    posix_spawn_file_actions_addclosefrom_np(&files, kNurseryChannel + 1);
    for (const int standard : {0, 1, 2}) posix_spawn_file_actions_addopen(&files, standard, "/dev/null", O_RDWR, 0);
    auto command = nursery_command();
    auto environment = variables_with({"LD_LIBRARY_PATH", "SAN_OPTIONS"});
    environment.emplace_back("LEAKD_DISABLE=1");
    const int error = posix_spawn(&pid_, "/proc/self/exe", &files, nullptr, pointers_to(command).data(),
                                  pointers_to(environment).data());
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) return fail_errno("posix_spawn", error);
    return {};
  }

  pid_t pid_ = 0;
  std::mutex mutex_;
  Channel channel_;
};

Result<WorkerProcess> WorkerProcess::start(const WorkerOrder& order, Channel& channel) {
  const auto fork_from = [&](const std::shared_ptr<Nursery>& nursery) { return nursery->fork_worker(order, channel); };
  auto nursery = Nursery::get(nullptr);
  auto pidfd = nursery.and_then(fork_from);
  if (nursery && !pidfd && pidfd.error().kind != Failure::kSystem) {
    nursery = Nursery::get(nursery->get());
    pidfd = nursery.and_then(fork_from);
  }
  if (!pidfd) return std::unexpected(pidfd.error());
  WorkerProcess process(std::move(*nursery), std::move(*pidfd));
  Patience patience{kTimeToStart};
  return channel.receive<Result<>>(patience).and_then(
      [&](const Result<>& confined) { return confined.transform([&] { return std::move(process); }); });
}

// One that is stuck in a file system may not die at once, and is left to the nursery.
WorkerProcess::~WorkerProcess() {
  if (pidfd_ && syscall(SYS_pidfd_send_signal, pidfd_.get(), SIGKILL, nullptr, 0) == 0) {
    Patience{kTimeToDie}.await(pidfd_.get(), POLLIN);
  }
}

Result<ParserLink> start_parser(const User& user, const Fd& root) {
  Channel to_opener;
  auto opener = WorkerProcess::start({WorkerOrder::Role::kOpener, user}, to_opener);
  if (!opener) return std::unexpected(opener.error());
  ParserLink link;
  auto parser = WorkerProcess::start({WorkerOrder::Role::kParser, user.without_privilege()}, link.channel);
  if (!parser) return std::unexpected(parser.error());
  link.processes.push_back(std::move(*opener));
  link.processes.push_back(std::move(*parser));
  Patience patience{kTimeToStart};
  return to_opener.send(Result<>(), patience, root.get())
      .and_then([&] { return link.channel.send(Result<>(), patience, to_opener.fd()); })
      .transform([&] { return std::move(link); });
}

Result<Fd> download_debug_file(const std::string& build_id) {
  const char* servers = std::getenv("DEBUGINFOD_URLS");
  if (servers == nullptr || *servers == '\0') return fail(Failure::kNotFound, "DEBUGINFOD_URLS is not set");
  if (!is_build_id(build_id)) return fail(Failure::kInvalid, "not a build id");
  const WorkerOrder order{.role = WorkerOrder::Role::kDownloader,
                          .environment = variables_with({"DEBUGINFOD_", "_proxy", "_PROXY", "SSL_CERT_", "HOME"})};
  Channel channel;
  const auto downloader = WorkerProcess::start(order, channel);
  if (!downloader) return std::unexpected(downloader.error());
  Patience patience{kTimeToDownload};
  return channel.send(build_id, patience).and_then([&] { return channel.receive_file(patience); });
}

}  // namespace leakd
