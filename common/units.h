#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/result.h"
#include "common/seconds.h"

namespace leakd {

// "4096", "512MiB", "2g", "1.5 GB". K, Ki and KiB are 1024 bytes, as in Slurm and Docker; kB is 1000.
Result<uint64_t> parse_size(std::string_view text);

// "90s", "1h30m", "2 min", "250ms". A number alone is seconds.
Result<Seconds> parse_duration(std::string_view text);

std::string format_size(double bytes);             // "3.1 GiB"
std::string format_rate(double bytes_per_second);  // "+3.1 GiB/h"
std::string format_duration(Seconds duration);     // "2 h 10 min"

}  // namespace leakd
