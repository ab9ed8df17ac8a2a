#pragma once

#include <sys/types.h>

#include <absl/container/flat_hash_map.h>

#include <string>

#include "daemon/watch/errands.h"

namespace leakd {

// Looks each user up once. A directory service can hang, and until it answers a user is a number.
class Users {
 public:
  std::string name(uid_t uid);

 private:
  Errands errands_;
  absl::flat_hash_map<uid_t, std::shared_future<std::string>> names_;
};

}  // namespace leakd
