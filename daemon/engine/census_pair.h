#pragma once

#include <optional>

#include "daemon/census/heap_census.h"
#include "daemon/engine/capture_result.h"
#include "daemon/ledger/sampling.h"
#include "daemon/python/type_census.h"
#include "daemon/trace/program.h"

namespace leakd {

// Counts a program's heap blocks and Python objects now, and again when asked, with no probe.
class CensusPair {
 public:
  struct Difference {
    std::vector<CensusRate> heap_sizes;
    std::vector<CensusRate> python_types;
    ClassSet growing_classes;
  };

  explicit CensusPair(const Program& program) : program_(program), first_(count()) {}

  // Empty where a count failed, as it does once the program has ended.
  Difference count_again() const;

 private:
  struct Counts {
    Seconds time;
    std::optional<HeapCensus> heap;
    std::optional<TypeCensus> types;
  };

  Counts count() const;

  const Program& program_;
  Counts first_;
};

}  // namespace leakd
