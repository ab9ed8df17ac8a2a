#include "client/top/session.h"

#include <algorithm>
#include <filesystem>

#include "client/options/orders.h"
#include "common/text.h"

namespace leakd::client {
namespace {

constexpr size_t kLongestFilter = 64;
constexpr size_t kJobsAtATime = 100;
constexpr size_t kFarDown = SIZE_MAX / 2;

// Where a key moves a position. Whoever draws stops it at the end.
std::optional<size_t> moved(size_t position, char32_t key, size_t page) {
  switch (key) {
    case kUp:
    case 'k':
      return position - std::min<size_t>(position, 1);
    case kDown:
    case 'j':
      return position + 1;
    case kPageUp:
      return position - std::min(position, page);
    case kPageDown:
      return position + page;
    case kHome:
      return 0;
    case kEnd:
      return kFarDown;
    default:
      return std::nullopt;
  }
}

}  // namespace

Session::Session(const Listing& listing, std::string own_user)
    : arrangement_{.order = listing.order, .reverse = listing.reverse},
      filter_(listing.filter),
      user_(listing.user),
      own_user_(std::move(own_user)),
      wanted_jobs_(listing.jobs) {}

Listing Session::listing() const {
  return {arrangement_.order, arrangement_.reverse, filter_, user_, wanted_jobs_, !arrangement_.unfolded.empty()};
}

void Session::update(std::vector<HostJobs> hosts) {
  if (paused_) return;
  hosts_ = std::move(hosts);
  arrange();
}

void Session::update(Details details) {
  if (!paused_ || !details_) details_ = std::move(details);
}

void Session::arrange() {
  rows_ = job_rows(hosts_, arrangement_);
  if (followed_) {
    auto row = std::ranges::find(rows_, *followed_, &JobRow::id);
    if (row == rows_.end()) row = std::ranges::find(rows_, RowId{followed_->host, followed_->job}, &JobRow::id);
    if (row != rows_.end()) selected_ = row - rows_.begin();
  }
  selected_ = std::min(selected_, std::max<size_t>(rows_.size(), 1) - 1);
}

std::optional<Subject> Session::selected_subject() const {
  if (rows_.empty()) return std::nullopt;
  const JobRow& row = rows_[selected_];
  return Subject{row.id.host, row.pid, row.process->name()};
}

void Session::press(char32_t key) {
  notice_.clear();
  const Listing before = listing();
  if (mode_ == Mode::kFiltering) {
    press_in_filter(key);
  } else if (mode_ == Mode::kConfirming) {
    if (key == 'y' || key == kEnter) capture_request_ = to_confirm_;
    mode_ = Mode::kBrowsing;
  } else if (mode_ == Mode::kHelp) {
    const auto line = moved(first_help_line_, key, page_rows_);
    first_help_line_ = line.value_or(0);
    if (!line) mode_ = Mode::kBrowsing;
  } else if (key == kF0 + 1 || key == 'h' || key == '?') {
    mode_ = Mode::kHelp;
  } else if (key == kF0 + 10 || (key == 'q' && !opened_)) {
    finished_ = true;
  } else if (key == 'Z') {
    paused_ = !paused_;
  } else if (key == 'c') {
    if (const auto subject = opened_ ? opened_ : selected_subject()) {
      to_confirm_ = *subject;
      mode_ = Mode::kConfirming;
    }
  } else if (opened_) {
    press_in_details(key);
  } else {
    press_in_list(key);
  }
  if (listing() != before) paused_ = false;  // or the key would seem to do nothing
}

void Session::press_in_filter(char32_t key) {
  if (key == kEnter || key == kEscape) mode_ = Mode::kBrowsing;
  if (key == kEscape) {
    filter_.clear();
  } else if (key == kBackspace && !filter_.empty()) {
    filter_.resize(utf8_prefix(filter_, filter_.size() - 1).size());
  } else if (key >= ' ' && key < kBackspace && filter_.size() < kLongestFilter) {
    filter_ += std::filesystem::path(std::u32string(1, key)).native();  // as UTF-8
  } else {
    return;
  }
  followed_.reset();
  selected_ = 0;
}

void Session::press_in_details(char32_t key) {
  if (const auto line = moved(first_line_, key, page_rows_)) {
    first_line_ = *line;
  } else if (key == kEscape || key == 'q' || key == kLeft || key == kBackspace) {
    opened_.reset();
  } else if (key == 'a') {
    all_frames_ = !all_frames_;
  } else if (key == 'l') {
    live_bytes_ = !live_bytes_;
    details_.reset();
    first_line_ = 0;
  }
}

bool Session::press_to_sort(char32_t key) {
  const size_t now = std::ranges::find(kOrders, arrangement_.order, &NamedOrder::order) - kOrders.begin();
  const auto* const named =
      std::ranges::find_if(kOrders, [key](auto order) { return std::cmp_equal(+order.key, +key); });
  if (key == 'I') {
    arrangement_.reverse = !arrangement_.reverse;
  } else if (key == kF0 + 6 || key == '>' || key == '<') {
    arrangement_.order = kOrders[(now + (key == '<' ? kOrders.size() - 1 : 1)) % kOrders.size()].order;
  } else if (named != kOrders.end()) {
    arrangement_.order = named->order;
  } else {
    return false;
  }
  followed_.reset();
  selected_ = 0;
  return true;
}

void Session::fold(bool folded) {
  if (rows_.empty()) return;
  const RowId job{rows_[selected_].id.host, rows_[selected_].id.job};
  (folded ? arrangement_.unfolded : arrangement_.folded).erase(job);
  (folded ? arrangement_.folded : arrangement_.unfolded).insert(job);
}

void Session::press_in_list(char32_t key) {
  if (const auto row = moved(selected_, key, page_rows_); row && !rows_.empty()) {
    selected_ = std::min(*row, rows_.size() - 1);
    followed_ = selected_ == 0 ? std::nullopt : std::optional(rows_[selected_].id);
    const bool more = std::ranges::any_of(hosts_, [](auto& host) { return !host.list.next_page_token().empty(); });
    const bool caught_up = std::ranges::any_of(
        hosts_, [&](auto& host) { return std::cmp_greater_equal(host.list.jobs_size(), wanted_jobs_); });
    if (more && caught_up && selected_ + (2 * page_rows_) >= rows_.size()) wanted_jobs_ += kJobsAtATime;
    return;
  }
  if (press_to_sort(key)) return;
  const bool on_count = !rows_.empty() && rows_[selected_].id.pid < 0;
  if (key == '+' || key == '=' || key == kRight || (key == kEnter && on_count)) {
    fold(false);
  } else if (key == '-' || key == kLeft) {
    fold(true);
  } else if (key == kEnter) {
    opened_ = selected_subject();
    details_.reset();
    live_bytes_ = false;
    first_line_ = 0;
  } else if (key == kF0 + 3 || key == kF0 + 4 || key == '/' || key == '\\') {
    mode_ = Mode::kFiltering;
  } else if (key == kEscape) {
    filter_.clear();
  } else if (key == 'u') {
    user_ = user_.empty() ? own_user_ : "";
  } else if (key == kF0 + 5 || key == 't') {
    arrangement_ = {.order = arrangement_.order, .reverse = arrangement_.reverse, .jobs_only = !arrangement_.jobs_only};
  }
  arrange();
}

}  // namespace leakd::client
