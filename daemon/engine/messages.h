#pragma once

#include <functional>

#include "daemon/engine/registry.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd {

class AccountDesk;

// `tracing_problem` says why nothing can be captured, if so.
v1::Report report_on(const ProcessState& process, Registry& registry, const std::string& tracing_problem);

v1::Suspect suspect_of(const ProcessState& process);
v1::Suspect suspect_of(const JobState& job, const ProcessState& oldest);

std::vector<v1::Account> accounts_of(const ProcessState& process);

// They add up to the conclusion's rate.
std::vector<v1::Cause> causes_of(const Conclusion& conclusion);
void add_rate(v1::Account& account, const v1::Cause& cause);

// The GPUs, and what is not covered of the machine and of those processes that the caller may see.
void add_coverage(v1::Status& status, const AccountDesk& desk, Registry& registry,
                  const std::function<bool(const ProcessState&)>& is_visible);

v1::Frame message_of(const Frame& frame);
v1::Usage message_of(const Usage& usage);
v1::Growth message_of(const Trend& trend);
v1::Verdict message_of(Verdict verdict);

void set_time(google::protobuf::Timestamp& into, std::chrono::system_clock::time_point time);

}  // namespace leakd
