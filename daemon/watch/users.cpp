#include "daemon/watch/users.h"

#include <pwd.h>

#include <array>

#include "daemon/watch/clipped.h"

namespace leakd {
namespace {

constexpr size_t kMostUsers = 4096;
constexpr Seconds kPatience{0.1};

std::string look_up(uid_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer;
  getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? clipped(found->pw_name) : std::to_string(uid);
}

}  // namespace

std::string Users::name(uid_t uid) {
  if (names_.size() > kMostUsers) names_.clear();
  auto& name = names_[uid];
  const bool first = !name.valid();
  if (first) name = errands_.start([uid] { return look_up(uid); });
  return ready_within(name, first ? kPatience : Seconds(0)) ? name.get() : std::to_string(uid);
}

}  // namespace leakd
