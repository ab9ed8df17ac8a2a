#include "daemon/engine/holdings.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace leakd {

Holdings name_holders(const HeapStock& stock, StackNames& names, const absl::flat_hash_set<StackId>& doubtful) {
  constexpr size_t kMostHolders = 12;
  struct Line {
    Estimate held;
    double doubtful_bytes = 0;
    std::pair<double, StackId> heaviest;
  };
  std::map<uint32_t, Line> by_line;
  for (const auto& [id, part] : stock.by_stack) {
    Line& line = by_line[names.place_of(id).line];
    line.held += part;
    line.doubtful_bytes += doubtful.contains(id) ? part.bytes : 0;
    line.heaviest = std::max(line.heaviest, {part.bytes, id});
  }
  auto lines = by_line | std::views::values | std::ranges::to<std::vector>();
  std::ranges::sort(lines, std::greater{}, [](const Line& line) { return line.held.bytes; });

  Holdings holdings{.time = stock.time, .total = stock.total, .earlier_bytes = stock.earlier_bytes};
  for (const Line& line : lines) {
    NamedStack stack = names.name(line.heaviest.second);
    if (!stack.head) continue;
    holdings.holders.push_back({{.ambiguous = line.doubtful_bytes > line.held.bytes / 2,
                                 .paths = {{0, std::move(stack)}},
                                 .live_bytes = line.held.bytes,
                                 .live_blocks = line.held.blocks},
                                line.held.variance});
    if (holdings.holders.size() == kMostHolders) break;
  }
  return holdings;
}

}  // namespace leakd
