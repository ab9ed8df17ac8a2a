#include "daemon/trace/gpu_libraries.h"

#include <algorithm>
#include <initializer_list>

#include "common/path.h"

namespace leakd {
namespace {

bool is_named(std::string_view path, std::initializer_list<std::string_view> beginnings) {
  const std::string_view name = base_name(path);
  return std::ranges::any_of(beginnings, [&](std::string_view beginning) { return name.starts_with(beginning); });
}

bool has_bfc(std::string_view path) { return is_named(path, {"libtensorflow_framework.so", "xla_cuda_plugin"}); }

}  // namespace

bool is_cuda_driver(std::string_view path) { return is_named(path, {"libcuda.so"}); }

bool is_cuda_library(std::string_view path) { return is_cuda_driver(path) || is_named(path, {"libcudart"}); }

// Of the pools, only TensorFlow's is used without a GPU too.
bool calls_for_accounts(std::string_view path) { return is_cuda_driver(path) || has_bfc(path); }

bool keeps_pool(std::string_view path) {
  return has_bfc(path) || is_named(path, {"libc10", "libtorch", "libtensorflow", "libmxnet"}) ||
         path.contains("/cupy/") || path.contains("/cupy_backends/");
}

std::optional<std::string> gap_in(const Module& module, bool has_pool_rows, bool knows_bfc) {
  const bool has_pool = has_bfc(module.path) || is_named(module.path, {"libc10.so", "libmxnet.so"});
  if (has_pool && (!has_pool_rows || (has_bfc(module.path) && !knows_bfc))) {
    return std::format("the pool in {} is of a version that leakd does not know, so its blocks get no line",
                       module.path);
  }
  if (!is_cuda_driver(module.path)) return std::nullopt;
  std::string missing;
  for (const std::string_view symbol : {"cuInit", "cuMemAlloc_v2", "cuMemFree_v2", "cuMemAllocAsync", "cuMemCreate"}) {
    if (!module.elf.find_exported(symbol)) missing += std::format("{}{}", missing.empty() ? "" : ", ", symbol);
  }
  return missing.empty() ? std::nullopt : std::optional(std::format("the driver {} has no {}", module.path, missing));
}

}  // namespace leakd
