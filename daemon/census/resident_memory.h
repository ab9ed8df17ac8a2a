#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "common/fd.h"
#include "daemon/census/glibc_layout.h"
#include "daemon/target/target.h"

namespace leakd {

// Reads a job's chunk headers a page at a time, and only from pages that are in RAM, until a deadline.
//
// It goes through /proc/PID/mem. process_vm_readv pins what it reads, and pinning makes the kernel copy each page
// that forked workers share.
class ResidentMemory {
 public:
  enum class Page { kResident, kSwapped, kAbsent };

  ResidentMemory(const Target& target, Fd page_map, Seconds deadline)
      : target_(target), page_map_(std::move(page_map)), deadline_(deadline) {}

  Page page_at(uint64_t address);

  // `address` is aligned to a header's size.
  std::optional<glibc::ChunkHeader> header_at(uint64_t address) {
    const uint64_t page = address / glibc::kPageBytes;
    if (page != page_ && !load(page)) return std::nullopt;
    return headers_[address % glibc::kPageBytes / sizeof(glibc::ChunkHeader)];
  }

  // Copies these bytes alone, and keeps nothing.
  std::optional<glibc::ChunkHeader> peek(uint64_t address);

  // The job has changed its memory since it was read.
  void forget() { page_ = first_entry_ = kNone; }

  bool out_of_time() const { return out_of_time_; }

 private:
  static constexpr uint64_t kNone = ~uint64_t{0};

  bool load(uint64_t page);

  const Target& target_;
  Fd page_map_;
  Seconds deadline_;
  bool out_of_time_ = false;
  uint32_t looks_ = 0;
  uint64_t page_ = kNone;
  std::array<glibc::ChunkHeader, glibc::kPageBytes / sizeof(glibc::ChunkHeader)> headers_{};
  uint64_t first_entry_ = kNone;
  std::array<uint64_t, 128> entries_{};  // few, as reading them holds the job's mmap lock
};

}  // namespace leakd
