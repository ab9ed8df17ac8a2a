#pragma once

#include "daemon/engine/registry.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd {

// The wall clock's reading at a moment of the monotonic one.
google::protobuf::Timestamp timestamp_of(Seconds moment);

// The points and the growth.
v1::Series series_of(const TrendTracker& memory);

// With the nearest limit too, or the one that killed it.
v1::Series series_of(const ProcessState& process, const Registry& registry);
v1::Series series_of(const JobState& job, const Registry& registry);

void set_fatal_limit(v1::Series& series, const v1::Ending& ending);

// The last ten minutes, or all of the growth where that is longer.
void add_sparkline(v1::Summary& summary, const TrendTracker& memory);

}  // namespace leakd
