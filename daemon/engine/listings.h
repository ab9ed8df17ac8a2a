#pragma once

#include <deque>
#include <variant>

#include "daemon/engine/rows.h"
#include "daemon/store/store.h"

namespace leakd {

// Lists what lives, a page at a time. A token that is no longer known fails with kNotFound. Not thread-safe.
class Listings {
 public:
  explicit Listings(Registry& registry) : registry_(registry) {}

  Result<v1::ListJobsResponse> jobs(const Viewer& viewer, const v1::ListRequest& request, Seconds now);
  Result<v1::ListProcessesResponse> processes(const Viewer& viewer, const v1::ListRequest& request, Seconds now);

  void expire(Seconds now);

 private:
  // The order that a first page found.
  struct Listing {
    uint64_t number;
    uid_t reader;
    Seconds last_read;
    std::variant<std::vector<std::string>, std::vector<ProcessId>> keys;
  };

  template <typename Response, typename Key>
  Result<Response> page(const Viewer& viewer, const v1::ListRequest& request, Seconds now,
                        const std::function<std::vector<Key>()>& list,
                        const std::function<bool(const Key&, Response&)>& add);

  Registry& registry_;
  std::deque<Listing> listings_;
};

// It may wait for the disk.
Result<v1::ListHistoryResponse> list_history(Store& store, const Viewer& viewer, const v1::ListHistoryRequest& request);

}  // namespace leakd
