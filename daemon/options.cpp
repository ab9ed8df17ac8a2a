#include "daemon/options.h"

#include <pwd.h>
#include <CLI/CLI.hpp>

#include <bit>

#include "common/paths.h"
#include "common/units.h"
#include "daemon/config/config.h"
#include "daemon/watch/procfs.h"

namespace leakd {
namespace {

constexpr int kUsageError = 2;

uint64_t ring_bytes_of(const std::string& text) {
  const auto bytes = parse_size(text);
  if (!bytes) throw CLI::ValidationError("--ring-size", bytes.error().message);
  if (*bytes < 4096 || *bytes > 1 << 30) throw CLI::ValidationError("--ring-size", "expected 4KiB to 1GiB");
  return std::bit_ceil(*bytes);
}

std::string complaint_about_address(const std::string& address) {
  const size_t colon = address.rfind(':');
  const std::string host = address.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const bool good = colon != std::string::npos && !host.empty() && whole_number<uint16_t>(address.substr(colon + 1)) &&
                    !host.contains(',') && (bracketed || !host.contains(':'));
  return good ? "" : "expected HOST:PORT, such as 127.0.0.1:9753 or [::]:9753";
}

std::string as_uid(const std::string& user) {
  if (whole_number<uid_t>(user)) return user;
  const passwd* entry = getpwnam(user.c_str());
  if (entry == nullptr) throw CLI::ValidationError(std::format("there is no user {:?}", user));
  return std::to_string(entry->pw_uid);
}

void add_network_options(CLI::App& app, Endpoints& endpoints) {
  app.add_option("--metrics-listen", endpoints.metrics, "Where Prometheus may scrape, or off")
      ->type_name("HOST:PORT")
      ->check(
          [](const std::string& address) { return address == Endpoints::kOff ? "" : complaint_about_address(address); })
      ->capture_default_str();
  app.add_option("--metrics-user", endpoints.metrics_users, "A local user who may scrape, besides system accounts")
      ->transform(as_uid)
      ->type_name("USER");
  auto* tcp = app.add_option("--tcp-listen", endpoints.tcp, "Serve the API here too, over mutual TLS")
                  ->type_name("HOST:PORT")
                  ->check(complaint_about_address);
  for (auto* file : {app.add_option("--tls-cert", endpoints.certificate, "The daemon's certificate chain"),
                     app.add_option("--tls-key", endpoints.key, "Its private key"),
                     app.add_option("--tls-client-ca", endpoints.client_authority,
                                    "Clients with a certificate from this authority see every process")}) {
    tcp->needs(file->type_name("PEM")->needs(tcp));
  }
}

}  // namespace

std::expected<Options, int> parse_options(int count, char** arguments) {
  Options options{.endpoints = {.socket = std::string(kDefaultSocket)}, .config = std::string(kDefaultConfigPath)};
  CLI::App app("Watches processes, and names the line of each that leaks memory.", "leakd");
  app.set_version_flag("--version", LEAKD_VERSION);
  app.add_option("--socket", options.endpoints.socket, "Where to serve the API")->capture_default_str();
  app.add_option("--config", options.config, "The settings, read again on SIGHUP")->capture_default_str();
  app.add_flag("--check-config", options.check_config, "Check the settings and exit");
  app.add_option("--scope-pid", options.scope.pid, "Look only at this process and its descendants");
  app.add_option("--scope-cgroup", options.scope.cgroup, "Look only at this cgroup and those below it");
  app.add_flag("--watch-only", options.watch_only, "Place no probe unasked");
  app.add_option("--state-dir", options.state_folder, "Where to keep the history")->capture_default_str();
  add_network_options(app, options.endpoints);
  app.add_option("--log-level", options.log_level)
      ->check(CLI::IsMember({"debug", "info", "warning", "error", "off"}))
      ->capture_default_str();
  app.add_flag("--journal", options.journal, "Log to systemd's journal, not to standard error");
  std::string method = "auto";
  app.add_option("--probe-method", method, "The kind of uprobe link")
      ->check(CLI::IsMember({"auto", "session", "multi", "perf"}))
      ->capture_default_str();
  app.add_option_function<std::string>(
         "--ring-size", [&](const std::string& text) { options.ring_bytes = ring_bytes_of(text); },
         "The event buffer of each capture")
      ->default_str("8MiB");
  app.add_flag("--no-python-frames", options.no_python_frames, "Give native frames only");
  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return std::unexpected(app.exit(error) == 0 ? 0 : kUsageError);
  }
  for (const auto known : {ProbeMethod::kSession, ProbeMethod::kMulti, ProbeMethod::kPerf}) {
    if (name_of(known) == method) options.probe_method = known;
  }
  return options;
}

}  // namespace leakd
