#pragma once

#include "daemon/engine/registry.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd {

// `tracing_problem` says why nothing can be captured, if so.
v1::Report report_on(const ProcessState& process, Registry& registry, const std::string& tracing_problem);

v1::Suspect suspect_of(const ProcessState& process);
v1::Suspect suspect_of(const JobState& job, const ProcessState& oldest);

v1::Frame message_of(const Frame& frame);
v1::Usage message_of(const Usage& usage);
v1::Growth message_of(const Trend& trend);
v1::Verdict message_of(Verdict verdict);

void set_time(google::protobuf::Timestamp& into, std::chrono::system_clock::time_point time);

}  // namespace leakd
