#include "daemon/engine/listings.h"

#include <algorithm>
#include <random>
#include <ranges>

#include "daemon/watch/procfs.h"

namespace leakd {
namespace {

constexpr size_t kUsualPage = 100;
constexpr size_t kLargestPage = 500;
constexpr size_t kUsualMembers = 16;
constexpr size_t kMostMembersOfJob = 256;
constexpr size_t kMostProcessesOfPage = 2000;
constexpr Seconds kTokenLife{60};
constexpr int kMostListingsOfUser = 32;

size_t page_size_of(uint32_t asked) { return asked == 0 ? kUsualPage : std::min<size_t>(asked, kLargestPage); }

// A token is two numbers.
Result<std::pair<int64_t, int64_t>> parse_token(std::string_view token) {
  const auto parts = split(token, '.') | std::views::transform(whole_number<int64_t>) | std::ranges::to<std::vector>();
  if (parts.size() == 2 && parts[0] && parts[1] >= 0) return std::pair(*parts[0], *parts[1]);
  return fail(Failure::kInvalid, "that is not a page token; pass on the next_page_token of the page before");
}

bool matches_row(const v1::Filter& filter, const Standing& row) {
  return matches(filter, row.suspect.process(), row.process->identity.job, row.suspect.verdict());
}

// A job that grows only as a whole has no process with its verdict.
bool matches_in_job(const v1::Filter& filter, const Standing& member, const JobRow& job) {
  return matches_row(filter, member) || (job.grows() && !job.members.front().grows() &&
                                         matches(filter, member.suspect.process(), job.id, job.suspect.verdict()));
}

}  // namespace

void Listings::expire(Seconds now) {
  std::erase_if(listings_, [&](const Listing& listing) { return now - listing.last_read > kTokenLife; });
}

// `add` returns whether the page has room for more.
template <typename Response, typename Key>
Result<Response> Listings::page(const Viewer& viewer, const v1::ListRequest& request, Seconds now,
                                const std::function<std::vector<Key>()>& list,
                                const std::function<bool(const Key&, Response&)>& add) {
  if (!v1::Order_IsValid(request.order())) return fail(Failure::kInvalid, "there is no order {}", int{request.order()});
  Listing fresh{std::random_device()(), viewer.uid, now};
  Listing* listing = &fresh;
  size_t next = 0;
  if (request.page_token().empty()) {
    fresh.keys = list();
  } else {
    const auto token = parse_token(request.page_token());
    if (!token) return std::unexpected(token.error());
    const auto found = std::ranges::find_if(listings_, [&](const Listing& known) {
      return std::cmp_equal(known.number, token->first) && known.reader == viewer.uid &&
             std::holds_alternative<std::vector<Key>>(known.keys);
    });
    if (found == listings_.end())
      return fail(Failure::kNotFound, "that page token has expired; start from the first page");
    listing = &*found;
    listing->last_read = now;
    next = token->second;
  }

  const auto& keys = std::get<std::vector<Key>>(listing->keys);
  Response response;
  response.set_total(keys.size());
  const size_t end = std::min(keys.size(), next + page_size_of(request.page_size()));
  for (bool room = true; room && next < end; ++next) room = add(keys[next], response);
  if (next >= keys.size()) return response;
  response.set_next_page_token(std::format("{}.{}", listing->number, next));
  if (listing != &fresh) return response;

  const auto of_reader = [&](const Listing& known) { return known.reader == viewer.uid; };
  if (std::ranges::count_if(listings_, of_reader) >= kMostListingsOfUser) {
    auto own = listings_ | std::views::filter(of_reader);
    listings_.erase(std::ranges::min_element(own, {}, &Listing::last_read).base());
  }
  listings_.push_back(std::move(fresh));
  return response;
}

Result<v1::ListJobsResponse> Listings::jobs(const Viewer& viewer, const v1::ListRequest& request, Seconds now) {
  const auto list = [&] {
    auto rows = job_rows(registry_, viewer);
    std::erase_if(rows, [&](const JobRow& job) {
      return std::ranges::none_of(
          job.members, [&](const Standing& member) { return matches_in_job(request.filter(), member, job); });
    });
    sort_rows(rows, request.order(), request.reverse());
    return rows | std::views::transform(&JobRow::id) | std::ranges::to<std::vector>();
  };
  const size_t most_members = request.has_processes_per_job()
                                  ? std::min<size_t>(request.processes_per_job(), kMostMembersOfJob)
                                  : kUsualMembers;
  size_t listed = 0;
  const auto add = [&](const std::string& id, v1::ListJobsResponse& response) {
    const auto row = job_row(id, registry_, viewer);
    if (!row) return true;
    v1::JobSummary& job = *response.add_jobs() = summary_of(*row);
    std::vector<Standing> members;
    for (const Standing& member : row->members) {
      if (matches_in_job(request.filter(), member, *row)) members.push_back(member);
    }
    sort_rows(members, request.order(), request.reverse());
    for (const Standing& member : members | std::views::take(most_members)) *job.add_processes() = summary_of(member);
    listed += job.processes_size();
    return listed < kMostProcessesOfPage;
  };
  return page<v1::ListJobsResponse, std::string>(viewer, request, now, list, add);
}

Result<v1::ListProcessesResponse> Listings::processes(const Viewer& viewer, const v1::ListRequest& request,
                                                      Seconds now) {
  const auto is_listed = [&](const ProcessState& process) { return !process.ended && viewer.sees(process.identity); };
  const auto list = [&] {
    std::vector<Standing> rows;
    for (const ProcessState& process : registry_.processes() | std::views::values | std::views::filter(is_listed)) {
      if (Standing row = standing_of(process); matches_row(request.filter(), row)) rows.push_back(std::move(row));
    }
    sort_rows(rows, request.order(), request.reverse());
    return rows | std::views::transform([](const Standing& row) { return row.process->id; }) |
           std::ranges::to<std::vector>();
  };
  const auto add = [&](const ProcessId& id, v1::ListProcessesResponse& response) {
    const ProcessState* process = registry_.at(id);
    if (process != nullptr && is_listed(*process)) *response.add_processes() = summary_of(standing_of(*process));
    return true;
  };
  return page<v1::ListProcessesResponse, ProcessId>(viewer, request, now, list, add);
}

Result<v1::ListHistoryResponse> list_history(Store& store, const Viewer& viewer,
                                             const v1::ListHistoryRequest& request) {
  HistoryQuery query{.owner = viewer.only_owner(), .oom_kills_only = request.oom_kills_only()};
  if (!request.page_token().empty()) {
    const auto token = parse_token(request.page_token());
    if (!token) return std::unexpected(token.error());
    query.before = {token->first, token->second};
  }
  v1::ListHistoryResponse response;
  const auto add = [&](v1::HistoryEntry entry) {
    if (!matches(request.filter(), entry.process(), entry.job(), entry.summary().verdict())) return true;
    if (std::cmp_less(response.entries_size(), page_size_of(request.page_size()))) {
      *response.add_entries() = std::move(entry);
      return true;
    }
    const HistoryPlace last = HistoryPlace::of(*response.entries().rbegin());
    response.set_next_page_token(std::format("{}.{}", last.milliseconds, last.id));
    return false;
  };
  return store.scan(query, add).transform([&] { return std::move(response); });
}

}  // namespace leakd
