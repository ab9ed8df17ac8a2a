#pragma once

#include <functional>
#include <vector>

#include "daemon/accounts/cuda_ledger.h"
#include "daemon/diagnose/history.h"
#include "daemon/ledger/ranking.h"

namespace leakd {

// What each stack held of one store over a stretch of time, as troughs of equal slices.
struct Retrospect {
  using Series = std::vector<double>;
  struct Stack {
    StackId id;
    Series troughs;
    Held now;
  };
  Seconds span{};
  Series total;
  std::vector<Stack> stacks;
  double earlier_freed = 0;
};

// The lines whose troughs rose. One is ambiguous if it may only be replacing blocks that are older than the ledger.
Ranking rank(const Retrospect& retrospect, const std::function<Place(StackId)>& place_of);

// The live bytes of each stack in one store, ever since the probes went in. Pure.
class StackHistories {
 public:
  static constexpr size_t kMostStacks = 4096;

  void record(Seconds now, const Balance& balance);
  Retrospect look_back(Seconds from, Seconds to) const;

 private:
  struct Record {
    History history;
    Held held;
    Seconds last_held{};
  };

  absl::flat_hash_map<StackId, Record> records_;
  History total_;
  History earlier_freed_;
  bool begun_ = false;
};

}  // namespace leakd
