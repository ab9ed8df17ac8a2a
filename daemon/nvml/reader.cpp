#include "daemon/nvml/reader.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <iomanip>
#include <sstream>
#include <thread>

#include "daemon/nvml/library.h"

namespace leakd {
namespace {

// An answer is text that ends with a NUL. It starts with whether more can follow.
std::string encode(bool loaded, const NvmlSnapshot& snapshot) {
  std::ostringstream text;
  text << loaded << std::quoted(snapshot.problem);
  for (const auto& [uuid, name, index, total, used, free, processes] : snapshot.gpus) {
    text << std::quoted(uuid) << std::quoted(name)
         << std::format("{} {} {} {} {}", index, total, used, free, processes.size());
    for (const auto& [pid, bytes] : processes) text << ' ' << pid << ' ' << bytes;
  }
  return text.str() + '\0';
}

Result<NvmlSnapshot> decode(std::string answer) {
  std::istringstream text(std::move(answer));
  NvmlSnapshot snapshot;
  bool loaded = false;
  text >> loaded >> std::quoted(snapshot.problem);
  if (!loaded) return fail(Failure::kUnsupported, "{}", snapshot.problem);
  GpuReading gpu;
  for (size_t count = 0; text >> std::quoted(gpu.uuid) >> std::quoted(gpu.name) >> gpu.index >> gpu.total_bytes >>
                         gpu.used_bytes >> gpu.free_bytes >> count;) {
    gpu.processes.resize(count);
    for (auto& [pid, bytes] : gpu.processes) text >> pid >> bytes;
    snapshot.gpus.push_back(gpu);
  }
  return snapshot;
}

// glibc's fork leaves malloc and dlopen usable in the child. Should it deadlock all the same, it counts as hung.
[[noreturn]] void answer_until_closed(const std::string& library, int socket) noexcept {
  prctl(PR_SET_NAME, "leakd-nvml");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A stuck child must hold no link, lock or pipe of the daemon's.
  constexpr int kChannel = 3;
  dup2(socket, kChannel);
  close_range(kChannel + 1, ~0U, 0);
  const int null = open("/dev/null", O_RDWR);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null, standard);

  auto nvml = NvmlLibrary::load(library);
  for (char request = 0; TEMP_FAILURE_RETRY(recv(kChannel, &request, 1, 0)) == 1;) {
    const std::string text = nvml ? encode(true, nvml->read()) : encode(false, {.problem = nvml.error().message});
    if (send(kChannel, text.data(), text.size(), MSG_NOSIGNAL) != std::ssize(text)) break;
  }
  _exit(0);
}

}  // namespace

Result<std::unique_ptr<NvmlReader>> NvmlReader::start(const std::string& library) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return fail_errno("socketpair");
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  const pid_t child = fork();
  if (child < 0) return fail_errno("cannot start the process that reads NVML");
  if (child == 0) answer_until_closed(library, theirs.get());
  return std::unique_ptr<NvmlReader>(new NvmlReader(child, std::move(ours)));
}

void NvmlReader::ask() const { send(channel_.get(), "?", 1, MSG_NOSIGNAL | MSG_DONTWAIT); }

Result<std::optional<NvmlSnapshot>> NvmlReader::answer(Seconds within) {
  pollfd channel{.fd = channel_.get(), .events = POLLIN};
  while (!received_.ends_with('\0')) {
    if (poll(&channel, 1, static_cast<int>(within.count() * 1000)) <= 0) return std::nullopt;
    std::array<char, 4096> part{};
    const ssize_t size = recv(channel.fd, part.data(), part.size(), MSG_DONTWAIT);
    if (size <= 0) return fail(Failure::kSystem, "NVML crashed the process that reads it");
    received_.append(part.data(), size);
  }
  return decode(std::exchange(received_, {}));
}

bool NvmlReader::end() {
  if (child_ == 0) return true;
  kill(child_, SIGKILL);
  for (int tries = 0; tries < 40; ++tries) {
    if (waitpid(child_, nullptr, WNOHANG) != 0) {
      child_ = 0;
      return true;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

}  // namespace leakd
