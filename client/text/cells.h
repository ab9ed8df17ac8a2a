#pragma once

#include <cstdint>

#include "client/text/table.h"
#include "leakd/v1/leakd.pb.h"

// The cells that `top` and `history` share. Each figure is one word, and "-" where there is none.
namespace leakd::client {

Cell text_cell(std::string_view text, std::string_view attributes = {});
Cell size_cell(uint64_t bytes);                   // "3.1G"
Cell time_cell(double seconds);                   // "2h10m"
Cell rate_cell(const v1::Summary& summary);       // "+3.1G/h"
Cell time_left_cell(const v1::Summary& summary);  // red when it is short
Cell verdict_cell(const v1::Summary& summary);    // "LEAK", or "LEAK:gpu" for memory that has an account
Cell line_cell(const v1::Summary& summary);       // "train.py:122 in finetune"
Cell sparkline_cell(const v1::Summary& summary);  // "▁▂▃▄▄▅▆▇"

}  // namespace leakd::client
