#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "client/text/palette.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

struct Evidence {
  std::string_view label;
  std::vector<std::string> lines;
};

// What a verdict rests on: the ending, memory, accounts, growth, limit, census hints, the job, notes and cost.
std::vector<Evidence> evidence_of(const v1::Report& report, const Palette& palette);

std::string evidence_text(const std::vector<Evidence>& evidence, const Palette& palette);

}  // namespace leakd::client
