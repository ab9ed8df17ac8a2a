#include "daemon/engine/library_scout.h"

#include <algorithm>
#include <ranges>

#include "daemon/target/target.h"
#include "daemon/trace/gpu_libraries.h"
#include "daemon/trace/sampler_library.h"
#include "daemon/watch/procfs.h"

namespace leakd {
namespace {

constexpr Seconds kLongestScanInterval{600};
constexpr Seconds kStuckAfter{10};
constexpr size_t kMostScansAtOnce = 1024;

DeviceClues read_device_clues(const Target& target) {
  constexpr std::string_view kVisible = "CUDA_VISIBLE_DEVICES=";
  DeviceClues clues;
  for (const auto part : read_file("environ", target.proc_directory()).value_or("") | std::views::split('\0')) {
    const std::string_view variable(part);
    if (variable.starts_with(kVisible)) clues.visible = variable.substr(kVisible.size());
    clues.bus_order |= variable == "CUDA_DEVICE_ORDER=PCI_BUS_ID";
  }
  return clues;
}

std::optional<LibraryScout::Find> scan_libraries(ProcessId id, bool followed) {
  const auto target = Target::open(id.pid);
  if (!target) return std::nullopt;
  // A forked worker has its parent's libraries, and CUDA does not work in it if the parent has used it.
  const auto stat =
      open_file("stat", O_RDONLY, target->proc_directory()).and_then([](const Fd& file) { return ProcFs::stat(file); });
  if (!stat) return std::nullopt;
  const auto mappings = target->mappings().value_or({});
  const bool has_sampler = std::ranges::any_of(mappings, is_sampler, &Mapping::path);
  if ((stat->forked_only && !followed) || std::ranges::none_of(mappings, calls_for_accounts, &Mapping::path)) {
    return has_sampler ? std::optional(LibraryScout::Find{id, true}) : std::nullopt;
  }
  return LibraryScout::Find{id, has_sampler, true, std::ranges::any_of(mappings, is_cuda_driver, &Mapping::path),
                            read_device_clues(*target)};
}

}  // namespace

std::vector<LibraryScout::Find> LibraryScout::search(Registry& registry, Seconds now) {
  std::vector<Find> found;
  if (ready_within(search_, Seconds::zero())) found = search_.get();
  if (search_.valid() && now - search_began_ < kStuckAfter) return found;

  std::vector<std::pair<ProcessId, bool>> due;
  registry.each_living([&](ProcessState& process) {
    Accounts& accounts = process.accounts;
    if (!process.covered || now < accounts.scan_due || due.size() == kMostScansAtOnce) return;
    // A library cannot come without changing the size of the address space.
    if (std::exchange(accounts.scanned_address_space, process.address_space_bytes) == process.address_space_bytes)
      return;
    accounts.scan_due = accounts.followed && accounts.uses_cuda ? Seconds::max() : now + accounts.scan_interval;
    accounts.scan_interval = std::min(2 * accounts.scan_interval, kLongestScanInterval);
    due.emplace_back(process.id, accounts.followed);
  });
  if (due.empty()) return found;
  search_began_ = now;
  search_ = errands_.start([due = std::move(due)] {
    std::vector<Find> finds;
    for (const auto& [id, followed] : due) {
      if (auto find = scan_libraries(id, followed)) finds.push_back(std::move(*find));
    }
    return finds;
  });
  return found;
}

}  // namespace leakd
