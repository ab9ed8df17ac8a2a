#include "client/top/top.h"

#include <unistd.h>

#include <deque>
#include <future>
#include <ranges>

#include "client/base/answer.h"
#include "client/base/interrupts.h"
#include "client/base/terminal.h"
#include "client/text/json.h"
#include "client/text/phrases.h"
#include "client/text/report_text.h"
#include "client/top/poller.h"
#include "client/top/screen.h"
#include "client/top/session.h"

namespace leakd::client {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kLargestPage = 500;
constexpr uint32_t kFewProcesses = 5;
constexpr uint32_t kMostProcesses = 256;

Reply<v1::ListJobsResponse> list_jobs(const Listing& listing, const Connection& daemon, const std::stop_token& stop) {
  v1::ListRequest request;
  request.set_order(listing.order);
  request.set_reverse(listing.reverse);
  request.mutable_filter()->set_text(listing.filter);
  request.mutable_filter()->set_user(listing.user);
  request.set_page_size(std::min<size_t>(listing.jobs, kLargestPage));
  request.set_processes_per_job(listing.all_processes ? kMostProcesses : kFewProcesses);
  auto list = daemon.jobs(request, stop);
  while (list && !list->next_page_token().empty() && std::cmp_less(list->jobs_size(), listing.jobs)) {
    request.set_page_token(list->next_page_token());
    const auto page = daemon.jobs(request, stop);
    if (!page) return page;
    list->mutable_jobs()->MergeFrom(page->jobs());
    list->set_next_page_token(page->next_page_token());
  }
  return list;
}

Reply<Details> fetch_details(int pid, bool live_bytes, const Connection& daemon, const std::stop_token& stop) {
  v1::GetProfileRequest request;
  request.mutable_subject()->set_pid(pid);
  return daemon.report(request.subject(), stop).transform([&](v1::Report report) {
    return Details{std::move(report), live_bytes ? daemon.profile(request, stop) : v1::Profile()};
  });
}

Listing first_listing(const Arguments& arguments) {
  return {.order = arguments.order, .reverse = arguments.reverse, .filter = arguments.filter, .user = arguments.user};
}

ExitCode print_once(const Arguments& arguments) {
  Listing listing = first_listing(arguments);
  listing.jobs = SIZE_MAX;
  listing.all_processes = true;
  std::vector<std::future<Reply<v1::ListJobsResponse>>> replies;
  replies.reserve(arguments.endpoints.size());
  for (const Endpoint& endpoint : arguments.endpoints) {
    replies.push_back(std::async(std::launch::async, [&] {
      return Connection::open(endpoint).and_then([&](const auto& daemon) { return list_jobs(listing, daemon, {}); });
    }));
  }
  ExitCode code = kAnswered;
  std::vector<HostJobs> hosts;
  std::string json;
  for (auto [endpoint, reply] : std::views::zip(arguments.endpoints, replies)) {
    auto list = reply.get();
    if (!list) code = complain(list.error());
    if (list && arguments.json) json += to_json(*list, replies.size() == 1 ? Layout::kIndented : Layout::kOneLine);
    hosts.emplace_back(endpoint.address, std::move(list).value_or(v1::ListJobsResponse()));
  }
  if (std::ranges::none_of(hosts, [](const HostJobs& host) { return host.list.has_status(); })) return code;
  const ExitCode written =
      answer(arguments.json ? json : plain_job_table(hosts, {.order = listing.order, .reverse = listing.reverse}));
  return written == kAnswered ? code : written;
}

// A capture that was started from the screen. Ending it takes the probes off.
class BackgroundCapture {
 public:
  BackgroundCapture(const Endpoint& endpoint, int pid)
      : thread_([this, endpoint, pid](const std::stop_token& stop) { capture(endpoint, pid, stop); }) {}

  // The text is empty if there is no news.
  std::pair<std::string, bool> take_news_and_whether_done() {
    const std::scoped_lock lock(mutex_);
    return {std::exchange(news_, ""), done_};
  }

 private:
  void capture(const Endpoint& endpoint, int pid, const std::stop_token& stop) {
    v1::CaptureRequest request;
    request.set_pid(pid);
    const auto on_progress = [&](const v1::Progress& progress) {
      const std::scoped_lock lock(mutex_);
      news_ = std::format("Capturing pid {}: {:.0f} of {}", pid, progress.elapsed_seconds(),
                          duration(progress.duration_seconds()));
    };
    const auto report = Connection::open(endpoint).and_then(
        [&](const Connection& daemon) { return daemon.capture(request, on_progress, stop); });
    const std::scoped_lock lock(mutex_);
    news_ = report ? std::format("Captured pid {}: {}, {}", pid, outcome_word(*report, {}), answer_text(*report))
                   : std::format("Cannot capture pid {}: {}", pid, report.error().message);
    done_ = true;
  }

  std::mutex mutex_;
  std::string news_;
  bool done_ = false;
  std::jthread thread_;
};

// Carries a session's questions to the daemons, and their answers back.
class Feed {
 public:
  Feed(const Arguments& arguments, Session& session)
      : arguments_(arguments), session_(session), listing_(session.listing()) {
    for (const Endpoint& endpoint : arguments.endpoints) {
      hosts_.emplace_back(endpoint.address);
      lists_.emplace_back(endpoint, arguments.interval, std::bind_front(list_jobs, listing_));
    }
    session_.update(hosts_);
  }

  // Whether the session has heard anything new.
  bool exchange() { return exchange_lists() | exchange_details() | exchange_capture(); }

  bool ever_answered() const { return ever_answered_; }

  // Set if every host has failed, and none has ever answered.
  std::optional<CallError> hopeless() const {
    const bool all_failed = std::ranges::none_of(hosts_, &std::string::empty, &HostJobs::problem);
    return all_failed && !ever_answered_ ? last_error_ : std::nullopt;
  }

 private:
  bool exchange_lists() {
    if (const Listing wanted = session_.listing(); wanted != std::exchange(listing_, wanted)) {
      for (auto& poller : lists_) poller.ask(std::bind_front(list_jobs, wanted));
    }
    bool news = false;
    for (auto [host, poller] : std::views::zip(hosts_, lists_)) {
      auto list = poller.take();
      if (!list) continue;
      news = true;
      host.problem = *list ? "" : list->error().message;
      if (*list) {
        host.list = **std::move(list);
        ever_answered_ = true;
      } else {
        last_error_ = list->error();
        if (last_error_->kind == CallError::kNoDaemon) host.list.Clear();  // its jobs may have ended since
      }
    }
    if (news) session_.update(hosts_);
    return news;
  }

  bool exchange_details() {
    const auto wanted = std::pair(session_.opened(), session_.wants_live_bytes());
    if (const auto& [subject, live_bytes] = wanted; wanted != std::exchange(opened_, wanted)) {
      details_.reset();
      if (subject) {
        details_ = std::make_unique<Poller<Details>>(arguments_.endpoints[subject->host], arguments_.interval,
                                                     std::bind_front(fetch_details, subject->pid, live_bytes));
      }
    }
    const auto details = details_ ? details_->take() : std::nullopt;
    if (details) session_.update(*details ? **details : Details{std::unexpected(details->error())});
    return details.has_value();
  }

  bool exchange_capture() {
    if (const auto subject = session_.take_capture_request()) {
      if (capture_) {
        session_.announce("One capture at a time: the last has not ended yet.");
        return true;
      }
      capture_ = std::make_unique<BackgroundCapture>(arguments_.endpoints[subject->host], subject->pid);
    }
    if (!capture_) return false;
    const auto [news, done] = capture_->take_news_and_whether_done();
    if (done) capture_.reset();
    if (!news.empty()) session_.announce(news);
    return !news.empty();
  }

  const Arguments& arguments_;
  Session& session_;
  Listing listing_;
  std::vector<HostJobs> hosts_;
  std::deque<Poller<v1::ListJobsResponse>> lists_;
  bool ever_answered_ = false;
  std::optional<CallError> last_error_;
  std::pair<std::optional<Subject>, bool> opened_;
  std::unique_ptr<Poller<Details>> details_;
  std::unique_ptr<BackgroundCapture> capture_;
};

Reply<> interact(const Arguments& arguments) {
  const auto opened = Screen::open(output_palette().coloured);
  if (!opened) return std::unexpected(CallError{CallError::kRefused, opened.error().message});
  const Screen& screen = **opened;
  const Interrupts interrupts;
  Session session(first_listing(arguments), std::to_string(getuid()));
  Feed feed(arguments, session);
  Size size{0, 0};
  // A terminal that has hung up is no longer one.
  for (bool stale = true; !session.finished() && !interrupts.first().stop_requested() && is_terminal(STDIN_FILENO);) {
    stale |= feed.exchange();
    if (const auto error = feed.hopeless()) return std::unexpected(*error);
    if (std::exchange(size, screen.size()) != screen.size() || stale) {
      session.resize(size);
      screen.show(session.draw());
    }
    const auto key = screen.next_key(feed.ever_answered() ? 40ms : 2ms);
    if (key) session.press(*key);
    stale = key.has_value();
  }
  return {};
}

}  // namespace

ExitCode top(const Arguments& arguments) {
  if (arguments.json || !is_terminal(STDOUT_FILENO) || !is_terminal(STDIN_FILENO)) return print_once(arguments);
  const auto end = interact(arguments);
  return end ? kAnswered : complain(end.error());
}

}  // namespace leakd::client
