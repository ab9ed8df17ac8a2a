#include <malloc.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <csignal>
#include <print>

#include "common/clock.h"
#include "daemon/engine/engine.h"
#include "daemon/options.h"
#include "daemon/serve/server.h"
#include "daemon/service_manager.h"
#include "daemon/trace/kernel_support.h"

namespace leakd {
namespace {

// Higher than on any machine that was measured, so that the budget holds.
constexpr ProbeCosts kAssumedCosts{.hit = Seconds(3e-6), .step = Seconds(15e-6)};

Result<Tracing> set_up_tracing(const Options& options) {
  return find_probe_method(options.probe_method).transform([&](ProbeMethod method) {
    const auto measure = [method] {
      const auto costs = calibrate(method);
      if (!costs) spdlog::warn("cannot measure what probes cost, and assumes the worst: {}", costs.error().message);
      return costs.value_or(kAssumedCosts);
    };
    return Tracing{method, std::async(std::launch::async, measure), options.ring_bytes, !options.no_python_frames};
  });
}

void tune_process() {
  // A capture holds each of a job's libraries open.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // Captures come and go on threads of their own, and should leave no arenas or large free blocks behind.
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, 256 << 10);
}

void reload(Engine& engine, const std::string& path) {
  auto config = load_config(path);
  if (!config) return spdlog::error("keeping the old settings: {}", config.error().message);
  engine.reconfigure(std::move(*config));
  spdlog::info("reloaded {}", path);
}

Result<> serve(const Options& options) {
  auto config = load_config(options.config);
  if (!config) return std::unexpected(config.error());
  if (options.check_config) {
    std::println(
        "{}: {}", options.config,
        access(options.config.c_str(), F_OK) == 0 ? "the settings are valid" : "absent, so the defaults apply");
    return {};
  }

  // Before any thread starts, so that all inherit the mask.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  tune_process();

  auto watcher = Watcher::create(options.scope);
  if (!watcher) return std::unexpected(watcher.error());
  auto tracing = set_up_tracing(options);
  if (!tracing) spdlog::warn("can watch, but not name lines: {}", tracing.error().message);
  Store store(options.state_folder, static_cast<uint64_t>(config->history_bytes));
  Engine engine(std::move(*watcher), std::move(*config), options.scope.describe(), std::move(tracing),
                options.watch_only, store);
  engine.tick();
  auto server = Server::listen(options.endpoints, engine);
  if (!server) return std::unexpected(server.error());
  const auto status = std::format("watching {}; listening on {}", options.scope.describe(), options.endpoints.socket);
  spdlog::info("{}", status);
  ServiceManager manager(status);

  while (true) {
    constexpr timespec kTick{.tv_sec = 1};
    const int number = sigtimedwait(&signals, nullptr, &kTick);
    if (number == SIGINT || number == SIGTERM) return {};
    if (number == SIGHUP) reload(engine, options.config);
    engine.tick();
    server->tick();
    manager.tick(monotonic_now());
  }
}

}  // namespace
}  // namespace leakd

int main(int argc, char** argv) {
  const auto options = leakd::parse_options(argc, argv);
  if (!options) return options.error();
  spdlog::set_default_logger(options->journal ? leakd::journal_logger() : spdlog::stderr_color_mt("leakd"));
  spdlog::set_pattern("%Y-%m-%d %T %^%l%$: %v");
  spdlog::set_level(spdlog::level::from_str(options->log_level));
  const auto outcome = leakd::serve(*options);
  if (!outcome) std::println(stderr, "leakd: {}", outcome.error().message);
  return outcome ? 0 : 1;
}
