#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace leakd {

// Counts what a forked process copies on write. Its resident size does not show that: a shared page gives way to a
// private one. Pages also stop being shared when the others let go of them, so each copy must have had its fault.
class CopyMeter {
 public:
  // `shared_bytes` are the dirty pages that it still shares, and `faults` all that it has taken.
  void observe(uint64_t shared_bytes, uint64_t faults) {
    const double most = static_cast<double>(faults - std::min(faults, faults_)) * kPageBytes;
    const auto shared = static_cast<double>(shared_bytes);
    const double copied = inherited_ ? std::clamp(*inherited_ - shared, 0.0, copied_ + most) : 0;
    copying_share_ = most > 0 ? std::max(0.0, copied - copied_) / most : 0;
    inherited_ = std::min(inherited_.value_or(shared), shared + copied);
    copied_ = copied;
    faults_ = faults;
  }

  double copied_bytes() const { return copied_; }
  double still_shared_bytes() const { return inherited_.value_or(0) - copied_; }

  // Reading the shared bytes is slow, so between readings the faults stand in for them.
  double estimate(uint64_t faults) const {
    const double since = static_cast<double>(faults - std::min(faults, faults_)) * kPageBytes;
    return copied_ + std::min(copying_share_ * since, still_shared_bytes());
  }

 private:
  static constexpr double kPageBytes = 4096;

  std::optional<double> inherited_;
  double copied_ = 0;
  double copying_share_ = 0;  // of the faults between the last two readings
  uint64_t faults_ = 0;
};

}  // namespace leakd
