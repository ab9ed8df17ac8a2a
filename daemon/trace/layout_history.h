#pragma once

#include <functional>
#include <map>

#include "daemon/trace/program.h"

namespace leakd {

// Libraries come and go, and another may take the same addresses, so a stack means something only under the layout
// of its own moment. Moments are numbered by how many changes the dynamic loader has announced.
class LayoutHistory {
 public:
  LayoutHistory(Program& program, std::function<uint32_t()> changes_so_far);

  // Reads the mappings, unless they are known as they are now.
  void catch_up();

  // After changes that went unannounced.
  void forget() { layouts_.clear(); }

  // Where the moment was missed, only what was the same before and after it. Forgets what is much older.
  const Layout& at(uint32_t changes);

 private:
  Program& program_;
  std::function<uint32_t()> changes_so_far_;
  std::map<uint32_t, Layout> layouts_;
};

}  // namespace leakd
