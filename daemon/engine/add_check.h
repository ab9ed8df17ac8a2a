#pragma once

#include <string_view>

#include "common/text.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd {

using Checks = google::protobuf::RepeatedPtrField<v1::Check>;

// `message` is worded as an Error's is: what was found, and after a semicolon the remedy.
inline void add_check(Checks& checks, const char* name, v1::Check::State state, std::string_view message) {
  const size_t semicolon = state == v1::Check::STATE_OK ? std::string_view::npos : message.rfind("; ");
  v1::Check& check = *checks.Add();
  check.set_name(name);
  check.set_state(state);
  check.set_detail(valid_utf8(message.substr(0, semicolon)));
  if (semicolon != std::string_view::npos) check.set_remedy(valid_utf8(message.substr(semicolon + 2)));
}

}  // namespace leakd
