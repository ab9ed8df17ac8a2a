// Puts what the object watch has learned into the ledger's terms, so that one ranking judges all lines.
#pragma once

#include <span>

#include "daemon/ledger/evidence.h"
#include "daemon/python/object_shares.h"

namespace leakd {

// `numpy_cache` is the stand-in stack of the buffers that NumPy recycles. They go to the lines that make arrays.
void add_object_evidence(Evidence& evidence, const ObjectGrowth& growth, std::span<const WatchedObject> objects,
                         StackId numpy_cache);

}  // namespace leakd
