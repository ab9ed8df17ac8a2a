#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string_view>

#include "agent/sampler/contract.h"
#include "common/path.h"
#include "daemon/ledger/ledger.h"
#include "daemon/target/target.h"

namespace leakd {

// Reads what the sampler keeps in a job. The job can write anything there, so all of it is checked or bounded.

inline bool is_sampler(std::string_view path) { return base_name(path).starts_with(SAMPLER_LIBRARY); }

// kNotFound while the library is not loaded.
Result<uint64_t> find_sampler_header(const Target& target);

// Without a stack or a time. Nothing if the facts are not such as the library makes.
std::optional<Block> block_of(uint64_t facts);

// The live samples by address, if the table can be read.
std::optional<absl::flat_hash_map<uint64_t, Block>> read_samples(const Target& target, const sampler_header& header);

// 0 for the heap, else the pool's key.
uint64_t pool_of_sample(uint64_t address);

}  // namespace leakd
