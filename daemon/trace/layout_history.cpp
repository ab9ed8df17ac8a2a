#include "daemon/trace/layout_history.h"

namespace leakd {

LayoutHistory::LayoutHistory(Program& program, std::function<uint32_t()> changes_so_far)
    : program_(program), changes_so_far_(std::move(changes_so_far)) {}

void LayoutHistory::catch_up() {
  constexpr size_t kMostLayouts = 256;
  const uint32_t before = changes_so_far_();
  if (layouts_.contains(before)) return;
  Layout layout = program_.modules.scan(program_.target);
  if (layout == Layout()) return;  // the process has ended
  // A change during the scan leaves it unclear which moment it shows.
  if (changes_so_far_() != before && !layouts_.empty()) layout = Layout::common(layouts_.rbegin()->second, layout);
  layouts_.emplace(before, std::move(layout));
  while (layouts_.size() > kMostLayouts) layouts_.erase(layouts_.begin());
}

const Layout& LayoutHistory::at(uint32_t changes) {
  if (!layouts_.contains(changes)) catch_up();
  const auto after = layouts_.lower_bound(changes);
  if (after != layouts_.end() && after->first == changes) return after->second;
  const bool between = after != layouts_.end() && after != layouts_.begin();
  return layouts_[changes] = between ? Layout::common(std::prev(after)->second, after->second) : Layout();
}

}  // namespace leakd
