#pragma once

#include "common/result.h"

// Puts leakd's libraries in the environment that the job will get.
namespace leakd::client {

Result<> inject_cupti();

// `program` is as the user typed it. The job can run whatever this gives: an error says why it will not be sampled.
Result<> preload_sampler(const char* program);

}  // namespace leakd::client
