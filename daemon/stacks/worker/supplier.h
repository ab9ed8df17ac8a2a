#pragma once

#include <string>
#include <string_view>

#include "common/fd.h"

namespace leakd {

inline constexpr std::string_view kDebugRoot = "/usr/lib/debug";

// Where a parser gets its files, as it can open none itself.
class Supplier {
 public:
  virtual ~Supplier() = default;

  // These three are with the rights of the job's user, and for reading.
  virtual Result<Fd> open_located(const Fd& located) = 0;
  virtual Result<Fd> open_in_job(const std::string& path) = 0;
  virtual Result<Fd> open_host_debug_file(const std::string& path) = 0;  // only under kDebugRoot

  virtual Result<Fd> download(const std::string& build_id) = 0;
  virtual Result<Fd> scratch_file(uint64_t bytes) = 0;
};

}  // namespace leakd
