#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/result.h"
#include "common/seconds.h"
#include "daemon/config/allocator.h"
#include "daemon/config/toml.h"

// Each reads one TOML value. An error says what was expected, and leaves the place to the caller.
namespace leakd::config_values {

Result<bool> flag(const toml::node& node);
Result<double> size(const toml::node& node);
Result<double> size_from(const toml::node& node, double least);
Result<double> rate(const toml::node& node);  // in bytes a second
Result<Seconds> duration(const toml::node& node, Seconds least, Seconds most);
Result<double> share(const toml::node& node, double most);
Result<gid_t> group(const toml::node& node);  // by name or number
Result<std::vector<std::string>> globs(const toml::node& node);
Result<std::vector<AllocatorFunction>> functions(const toml::node& node, FunctionKind kind);

}  // namespace leakd::config_values
