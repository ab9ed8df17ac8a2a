#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "daemon/diagnose/cause.h"
#include "daemon/ledger/ledger.h"
#include "daemon/watch/shared_object.h"

namespace leakd {

// What shared memory a process has gained since recording began, and by which stacks. An object's size is all of its
// pages, as they stay while any part of it is mapped or open. Pure.
class SharedLedger {
 public:
  struct Maker {
    StackId stack = 0;
    float weight = 1;
    float born = 0;
  };
  struct Entry {
    SharedObject object;
    uint64_t first_bytes = 0;  // of one that is older than the ledger
    std::optional<Maker> maker;
    bool created = false;  // by this process
  };

  // Without a maker, its creation was not sampled.
  void create(SharedKey key, std::optional<Maker> maker);

  // Takes what the process holds, as found after the last call. An object that it did not create goes to whoever mapped
  // it, which `mapper_at` tells by address. Gives the sizes of the older objects that have gone.
  std::vector<uint64_t> update(const SharedObjects& objects,
                               const std::function<std::optional<Maker>(uint64_t)>& mapper_at);

  const std::map<SharedKey, Entry>& entries() const { return entries_; }
  uint64_t total_bytes() const { return total_bytes_; }

  // How the gained objects are held.
  Diagnosis diagnose() const;

 private:
  using Creations = std::map<SharedKey, std::optional<Maker>>;

  std::map<SharedKey, Entry> entries_;
  // A creation waits for two updates, as the first may have been found before it.
  Creations created_;
  Creations created_before_;
  uint64_t total_bytes_ = 0;
  bool updated_ = false;
};

}  // namespace leakd
