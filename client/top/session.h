#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/base/connection.h"
#include "client/top/job_table.h"
#include "client/top/keys.h"

namespace leakd::client {

struct Subject {
  size_t host = 0;
  int pid = 0;
  std::string name;

  bool operator==(const Subject&) const = default;
};

// What to ask of each daemon.
struct Listing {
  v1::Order order = v1::ORDER_WORST;
  bool reverse = false;
  std::string filter;
  std::string user;
  size_t jobs = 100;  // at least
  bool all_processes = false;

  bool operator==(const Listing&) const = default;
};

// What a process's page shows.
struct Details {
  Reply<v1::Report> report;
  Reply<v1::Profile> profile;  // only where live bytes were asked for
};

// The state of `leakctl top`: keys and replies go in, and lines of text come out. No terminal, network or clock.
class Session {
 public:
  Session(const Listing& listing, std::string own_user);

  void press(char32_t key);
  void resize(Size size) { size_ = size; }
  void update(std::vector<HostJobs> hosts);
  void update(Details details);
  void announce(std::string notice) { notice_ = std::move(notice); }

  // Coloured by a Palette, and at most as many as the screen has. The terminal cuts those that are too long.
  std::vector<std::string> draw();

  Listing listing() const;
  const std::optional<Subject>& opened() const { return opened_; }
  bool wants_live_bytes() const { return live_bytes_; }
  std::optional<Subject> take_capture_request() { return std::exchange(capture_request_, {}); }
  bool finished() const { return finished_; }

 private:
  enum class Mode { kBrowsing, kFiltering, kConfirming, kHelp };

  void press_in_filter(char32_t key);
  void press_in_list(char32_t key);
  void press_in_details(char32_t key);
  bool press_to_sort(char32_t key);
  void fold(bool folded);
  void arrange();
  std::optional<Subject> selected_subject() const;

  std::vector<std::string> draw_list(size_t height);
  std::vector<std::string> draw_text(std::string_view text, size_t& scroll, size_t height);
  std::string order_line() const;
  std::string bottom_line() const;

  Size size_;
  Mode mode_ = Mode::kBrowsing;
  bool finished_ = false;
  std::string notice_;
  size_t page_rows_ = 1;

  std::vector<HostJobs> hosts_;
  std::vector<JobRow> rows_;
  Arrangement arrangement_;
  std::string filter_;
  std::string user_;
  std::string own_user_;
  bool paused_ = false;
  size_t wanted_jobs_;
  size_t selected_ = 0;
  size_t first_row_ = 0;
  std::optional<RowId> followed_;  // unset while the selection rests on the first row, whatever that is

  std::optional<Subject> opened_;
  std::optional<Details> details_;
  bool all_frames_ = false;
  bool live_bytes_ = false;
  size_t first_line_ = 0;
  size_t first_help_line_ = 0;

  Subject to_confirm_;
  std::optional<Subject> capture_request_;
};

}  // namespace leakd::client
