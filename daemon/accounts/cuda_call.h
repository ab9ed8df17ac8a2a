#pragma once

#include <array>
#include <cstdint>

namespace leakd {

inline constexpr int kUnknownDevice = -1;
using Uuid = std::array<uint8_t, 16>;

// What a call of the driver or runtime did. The comments say what `subject` and `other` are.
struct CudaCall {
  enum class Kind {
    kAllocate,       // an address
    kAllocateAsync,  // an address, which outlives its context; the pool, if one was named
    kFree,
    kRegister,  // an address of the job's own
    kUnregister,
    kCreateArray,  // a handle
    kDestroyArray,
    kCreateHandle,  // a handle of physical memory
    kRetainHandle,  // a handle; an address where it is mapped
    kImportHandle,  // a handle of another process's memory
    kReleaseHandle,
    kMap,  // an address; the handle
    kUnmap,
    kNamePool,       // a stream-ordered pool
    kCreateContext,  // a context
    kDestroyContext,
    kRetainPrimary,  // a context
    kReleasePrimary,
    kResetPrimary,
    kSetContext,
    kPushContext,
    kPopContext,
    kNameDevice,
    // From the CUPTI library, and perhaps about what a driver call has told already.
    kMarkAllocated,
    kMarkFreed,
    kMarkPoolSize,
  };

  Kind kind{};
  uint32_t thread = 0;
  uint64_t began = 0;  // these two order entries and returns across threads
  uint64_t ended = 0;
  uint64_t subject = 0;
  uint64_t other = 0;
  uint64_t bytes = 0;
  int device = kUnknownDevice;  // where the call names one
  bool pinned = false;          // it is about host memory
  Uuid uuid{};
};

}  // namespace leakd
