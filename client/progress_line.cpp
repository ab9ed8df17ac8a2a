#include "client/progress_line.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "client/base/terminal.h"
#include "client/text/phrases.h"

namespace leakd::client {
namespace {

std::string bar(const v1::Progress& progress) {
  constexpr int kWidth = 16;
  const double done = std::clamp(progress.elapsed_seconds() / std::max(progress.duration_seconds(), 1.0), 0.0, 1.0);
  return std::format("[{:<{}}]", std::string(static_cast<size_t>(done * kWidth), '='), kWidth);
}

}  // namespace

ProgressLine::ProgressLine(int pid) : pid_(pid), terminal_(is_terminal(STDERR_FILENO)) {}

void ProgressLine::show(const v1::Progress& progress) {
  if (!shown_) {
    std::fprintf(stderr, "Probing pid %d for %s. Ctrl-C stops early.\n", pid_,
                 duration(progress.duration_seconds()).c_str());
  }
  shown_ = true;
  if (!terminal_) return;
  std::fprintf(stderr, "\r%s %.0f s  %s, %s\x1b[K", bar(progress).c_str(), progress.elapsed_seconds(),
               counted(progress.probe_hits(), "probe hit").c_str(), counted(progress.samples(), "sample").c_str());
}

void ProgressLine::erase() const {
  if (terminal_ && shown_) std::fputs("\r\x1b[K", stderr);
}

}  // namespace leakd::client
