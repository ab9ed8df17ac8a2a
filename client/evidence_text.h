#pragma once

#include <string>

#include "client/palette.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

// The labelled lines that end a report: memory, growth, limit, census hints, the job, notes and cost.
std::string evidence_text(const v1::Report& report, const Palette& palette);

}  // namespace leakd::client
