#pragma once

#include <cerrno>
#include <expected>
#include <format>
#include <string>
#include <system_error>
#include <utility>

namespace leakd {

// What a caller can do about a failure. Each kind has one gRPC status code.
enum class Failure { kInvalid, kNotFound, kDenied, kUnsupported, kBusy, kSystem };

struct Error {
  Failure kind;
  std::string message;  // for a person: the cause, then the remedy where there is one
};

template <typename T = void>
using Result = std::expected<T, Error>;

template <typename... Args>
std::unexpected<Error> fail(Failure kind, std::format_string<Args...> format, Args&&... args) {
  return std::unexpected(Error{kind, std::format(format, std::forward<Args>(args)...)});
}

// The failure of a system call, as "<what>: <strerror>".
inline std::unexpected<Error> fail_errno(std::string_view what, int code = errno) {
  const Failure kind = code == ENOENT || code == ESRCH   ? Failure::kNotFound
                       : code == EPERM || code == EACCES ? Failure::kDenied
                                                         : Failure::kSystem;
  return fail(kind, "{}: {}", what, std::generic_category().message(code));
}

// For work that starts a thread, which throws when a fork storm has taken every pid.
template <typename Work>
std::invoke_result_t<Work> unless_out_of_threads(Work work) {
  try {
    return work();
  } catch (const std::system_error& error) {
    return fail(Failure::kBusy, "leakd cannot start a thread ({}); try again", error.what());
  }
}

}  // namespace leakd
