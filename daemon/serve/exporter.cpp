#include "daemon/serve/exporter.h"

#include <absl/strings/ascii.h>
#include <civetweb.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <ranges>

#include "common/clock.h"
#include "daemon/engine/engine.h"
#include "daemon/serve/gate.h"
#include "daemon/serve/tcp_peer.h"
#include "daemon/watch/procfs.h"

namespace leakd {
namespace {

constexpr uid_t kFirstLoginUid = 1000;
constexpr Seconds kTryPortEvery{5};
constexpr Seconds kScrapeStands{1};  // so that no flood of scrapes can hold the engine's lock

using MetricLabels = std::vector<prometheus::ClientMetric::Label>;

// The families of one scrape. A name that ends in _total is a counter.
class Scrape {
 public:
  void add(std::string_view name, std::string_view help, auto value, MetricLabels labels = {}) {
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end()) {
      const auto type = name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
      family = families_.insert(family, {std::string(name), std::string(help), type});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

  std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

// "VERDICT_LEAK" is "leak".
std::string label_of(const std::string& enumerator) {
  return absl::AsciiStrToLower(enumerator.substr(enumerator.find('_') + 1));
}

void add_job(Scrape& scrape, const v1::JobSummary& job) {
  scrape.add("leakd_job_info", "The name and user of a job's oldest process.", 1,
             {{"job_id", job.id()}, {"name", job.leader().name()}, {"user", job.leader().user()}});
  scrape.add("leakd_job_processes", "Processes in a job.", job.process_count(), {{"job_id", job.id()}});
  for (const v1::Account& account : job.summary().accounts()) {
    const bool host = account.memory() == v1::MEMORY_UNSPECIFIED;
    MetricLabels labels{{"job_id", job.id()},
                        {"memory", host ? "host" : label_of(v1::Memory_Name(account.memory()))},
                        {"device", account.device()}};
    if (account.memory() == v1::MEMORY_POOL) labels.push_back({"allocator", account.allocator()});
    scrape.add("leakd_job_memory_bytes", "Memory that a job holds.", account.used_bytes(), labels);
    scrape.add("leakd_job_growth_bytes_per_second", "How fast it grows; 0 unless it is found to.",
               account.growth().bytes_per_second(), labels);
    if (account.has_exhaustion()) {
      scrape.add("leakd_job_time_left_seconds", "Time until it meets a limit; absent unless it grows.",
                 account.exhaustion().seconds_left(), labels);
    }
    for (const v1::Cause& cause : account.causes()) {
      MetricLabels of_cause = labels;
      of_cause.push_back({"cause", label_of(v1::Cause::Kind_Name(cause.kind()))});
      scrape.add("leakd_job_cause_bytes_per_second", "One part of its growth; the parts add up to it.",
                 cause.bytes_per_second(), std::move(of_cause));
    }
    labels.push_back({"verdict", label_of(v1::Verdict_Name(account.verdict()))});
    scrape.add("leakd_job_verdict", "1 for the present verdict on it.", 1, labels);
  }
}

void add_machine(Scrape& scrape, const Meters& meters) {
  const v1::Status& status = meters.status;
  scrape.add("leakd_build_info", "The daemon's version.", 1, {{"version", status.version()}});
  scrape.add("leakd_processes", "Processes that are watched.", status.processes());
  scrape.add("leakd_jobs", "Jobs that are watched.", status.jobs());
  scrape.add("leakd_jobs_omitted", "Jobs that have no series for lack of room.", meters.omitted_jobs);
  scrape.add("leakd_can_probe", "1 if lines can be named on this machine.", status.probe_problem().empty());
  scrape.add("leakd_history_saving", "1 if history is being saved.", status.history_problem().empty());
  for (const auto [cause, kills] : std::views::enumerate(meters.kills)) {
    scrape.add("leakd_oom_kills_total", "Watched processes that the kernel killed for lack of memory.", kills,
               {{"cause", label_of(v1::Ending::Cause_Name(static_cast<int>(cause)))}});
  }
  for (const v1::Gpu& gpu : status.gpus()) {
    scrape.add("leakd_gpu_capacity_bytes", "A GPU's memory.", gpu.total_bytes(), {{"device", gpu.uuid()}});
    scrape.add("leakd_gpu_used_bytes", "How much of it is in use.", gpu.used_bytes(), {{"device", gpu.uuid()}});
  }
}

void add_costs(Scrape& scrape, const Meters& meters) {
  const CaptureTotals& captures = meters.captures;
  scrape.add("leakd_active_captures", "Captures that are running.", meters.status.active_captures());
  scrape.add("leakd_captures_total", "Captures that have ended.", captures.count);
  scrape.add("leakd_failed_captures_total", "Those that could not place their probes.", captures.failed);
  scrape.add("leakd_probe_hits_total", "Probe hits in captures that have ended.", captures.hits);
  scrape.add("leakd_probe_cost_seconds_total", "The time that probes have taken from jobs.", captures.cost.count());
  scrape.add("leakd_lost_events_total", "Events that captures lost to a full ring or map.", captures.lost_events);
  double seconds = 0;
  for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage used{};
    getrusage(who, &used);
    for (const timeval time : {used.ru_utime, used.ru_stime}) {
      seconds += Seconds(std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec)).count();
    }
  }
  scrape.add("process_cpu_seconds_total", "The daemon's processor time.", seconds);
  scrape.add("process_resident_memory_bytes", "The daemon's resident memory.",
             number_after(read_file("/proc/self/status").value_or(""), "VmRSS:").value_or(0) << 10);
}

}  // namespace

Exporter::Exporter(std::string address, std::vector<uid_t> readers, Engine& engine, const Gate& gate)
    : wanted_(std::move(address)), readers_(std::move(readers)), engine_(engine), gate_(gate), http_(nullptr, mg_stop) {
  mg_init_library(0);
}

Result<> Exporter::admit(const mg_connection* connection) const {
  const mg_request_info& request = *mg_get_request_info(connection);
  const auto users = local_users_of(
      {request.remote_addr, static_cast<uint16_t>(request.remote_port), static_cast<uint16_t>(request.server_port)});
  if (!users) return std::unexpected(users.error());
  for (const uid_t user : *users) {
    if (user < kFirstLoginUid || user == geteuid() || std::ranges::contains(readers_, user)) continue;
    return fail(Failure::kDenied,
                "the metrics tell of every user's jobs; see yours with `leakctl top`, or have leakd started with "
                "--metrics-user {}",
                user);
  }
  return {};
}

int Exporter::answer(mg_connection* connection) {
  constexpr int kOk = 200;
  constexpr int kForbidden = 403;
  if (const auto admitted = admit(connection); !admitted) {
    mg_send_http_error(connection, kForbidden, "%s\n", admitted.error().message.c_str());
    return kForbidden;
  }
  const std::string text = page();
  mg_send_http_ok(connection, "text/plain; version=0.0.4; charset=utf-8", std::ssize(text));
  mg_write(connection, text.data(), text.size());
  return kOk;
}

std::string Exporter::page() {
  const std::scoped_lock lock(page_mutex_);
  if (monotonic_now() < page_stale_at_) return page_;
  const Meters meters = engine_.meters();
  Scrape scrape;
  for (const v1::JobSummary& job : meters.jobs) add_job(scrape, job);
  add_machine(scrape, meters);
  add_costs(scrape, meters);
  scrape.add("leakd_refused_requests_total", "API calls that were refused as too frequent.", gate_.refusals());
  page_stale_at_ = monotonic_now() + kScrapeStands;
  return page_ = scrape.text();
}

// prometheus-cpp's own server throws where its port is taken, and nothing that a shared library throws can be caught
// by the daemon's static runtime.
void Exporter::listen(Seconds now) {
  if (http_ || now < next_try_) return;
  const bool first = std::exchange(next_try_, now + kTryPortEvery) == Seconds::zero();
  auto options = std::to_array<const char*>(
      {"listening_ports", wanted_.c_str(), "num_threads", "4", "request_timeout_ms", "2000", nullptr});
  http_.reset(mg_start(nullptr, nullptr, options.data()));
  Result<std::string> bound;
  if (mg_server_port port{}; http_ && mg_get_server_ports(http_.get(), 1, &port) == 1) {
    const auto handler = [](mg_connection* connection, void* self) {
      return static_cast<Exporter*>(self)->answer(connection);
    };
    mg_set_request_handler(http_.get(), "/metrics$", handler, this);
    bound = std::format("{}:{}", wanted_.substr(0, wanted_.rfind(':')), port.port);
    spdlog::info("serving metrics on http://{}/metrics", *bound);
  } else {
    bound = fail(Failure::kBusy, "{} is taken, or is not this machine's; free it, or choose another --metrics-listen",
                 wanted_);
    if (first) spdlog::error("cannot serve metrics, and will keep trying: {}", bound.error().message);
  }
  const std::scoped_lock lock(mutex_);
  address_ = std::move(bound);
}

Result<std::string> Exporter::address() const {
  const std::scoped_lock lock(mutex_);
  return address_;
}

}  // namespace leakd
