#pragma once

#include <vector>

#include "daemon/store/dossier.h"

namespace leakd {

// Who has called, as the kernel or a certificate vouches.
struct Caller {
  static constexpr uid_t kCertified = -1;  // over mutual TLS

  uid_t uid = kCertified;
  std::vector<gid_t> groups;

  auto operator<=>(const Caller&) const = default;
};

// What a caller may see, and so capture.
struct Viewer {
  uid_t uid = 0;
  bool sees_all = false;

  bool sees(const Identity& identity) const { return sees_all || (identity.uid == uid && !identity.privileged); }
  bool sees(const v1::Process& process) const { return sees_all || owner_of(process) == uid; }
  std::optional<uid_t> only_owner() const { return sees_all ? std::nullopt : std::optional(uid); }
};

}  // namespace leakd
