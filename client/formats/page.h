#pragma once

#include <string>

#include "client/base/connection.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

// One HTML file that loads nothing. Where the series or the profile is missing, the page says why.
std::string report_page(const v1::Report& report, const Reply<v1::Series>& series, const Reply<v1::Profile>& profile,
                        bool all_frames);

}  // namespace leakd::client
