#include "daemon/trace/cuda_table.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "agent/cupti/marks.h"

namespace leakd {
namespace {

using Kind = CudaCall::Kind;

constexpr uint64_t kMostBytes = uint64_t{1} << 48;
constexpr int kMostDevices = 256;

// Arguments count from 1, and 0 is none.
struct CudaEntry {
  std::array<std::string_view, 3> symbols;  // the runtime's begin with "cuda"
  Kind kind;
  uint8_t result = 0;  // where the subject is stored; without one, the first argument is the subject
  uint8_t size = 0;
  uint8_t other = 0;
  uint8_t device = 0;
  uint8_t detail = 0;  // a structure for `refine` to read
  bool extent = false;
  bool pinned = false;
  void (*refine)(const cuda_event&, CudaCall&) = nullptr;
};

uint32_t low_half(uint64_t word) { return static_cast<uint32_t>(word); }
uint32_t high_half(uint64_t word) { return static_cast<uint32_t>(word >> 32); }

// An estimate: the driver pads arrays as it likes, and the rarer formats count as one byte a channel.
uint64_t array_bytes(uint64_t width, uint64_t height, uint64_t depth, uint64_t element_bytes) {
  return width * std::max<uint64_t>(height, 1) * std::max<uint64_t>(depth, 1) * element_bytes;
}

// A CUarray_format and a count of channels.
uint64_t driver_element_bytes(uint64_t word) {
  const uint32_t format = low_half(word);
  const bool two = format == 0x02 || format == 0x09 || format == 0x10;
  const bool four = format == 0x03 || format == 0x0a || format == 0x20;
  return uint64_t{high_half(word)} * (four ? 4 : 1 + static_cast<int>(two));
}

// A cudaChannelFormatDesc has the bits of four channels.
uint64_t runtime_element_bytes(const cuda_event& event) {
  const auto& words = event.detail;
  return (uint64_t{low_half(words[0])} + high_half(words[0]) + low_half(words[1]) + high_half(words[1])) / 8;
}

uint64_t mipmap_bytes(const __u64* extent, uint64_t element_bytes, uint32_t levels) {
  uint64_t bytes = 0;
  const auto most_levels = static_cast<uint32_t>(std::bit_width(std::max({extent[0], extent[1], extent[2]})));
  for (uint32_t level = 0; level < std::min(std::max(levels, 1U), most_levels); ++level) {
    bytes += array_bytes(std::max(extent[0] >> level, 1ULL), extent[1] >> level, extent[2] >> level, element_bytes);
  }
  return bytes;
}

void by_pitch(const cuda_event& event, CudaCall& call) {
  call.bytes = (event.status == 0 ? event.detail[0] : event.arguments[2]) * event.arguments[3];
}
void by_pitch_3d(const cuda_event& event, CudaCall& call) {
  call.bytes = (event.status == 0 ? event.detail[1] : event.extent[0]) * event.extent[1] * event.extent[2];
}
void as_array(const cuda_event& event, CudaCall& call) {
  call.bytes = array_bytes(event.detail[0], event.detail[1], 1, driver_element_bytes(event.detail[2]));
}
void as_array_3d(const cuda_event& event, CudaCall& call) {
  call.bytes = mipmap_bytes(event.detail, driver_element_bytes(event.detail[3]), 1);
}
void as_mipmap(const cuda_event& event, CudaCall& call) {
  call.bytes = mipmap_bytes(event.detail, driver_element_bytes(event.detail[3]), low_half(event.arguments[2]));
}
void as_runtime_array(const cuda_event& event, CudaCall& call) {
  call.bytes = array_bytes(event.arguments[2], event.arguments[3], 1, runtime_element_bytes(event));
}
void as_runtime_array_3d(const cuda_event& event, CudaCall& call) {
  call.bytes = mipmap_bytes(event.extent, runtime_element_bytes(event), 1);
}
void as_runtime_mipmap(const cuda_event& event, CudaCall& call) {
  call.bytes = mipmap_bytes(event.extent, runtime_element_bytes(event), low_half(event.arguments[2]));
}

// The properties of physical memory and of a pool both have a CUmemLocation at byte 8.
void at_location(const cuda_event& event, CudaCall& call) {
  constexpr uint32_t kOnDevice = 1;
  call.pinned = low_half(event.detail[1]) != kOnDevice;
  if (!call.pinned) call.device = static_cast<int>(high_half(event.detail[1]));
}

void with_uuid(const cuda_event& event, CudaCall& call) { std::memcpy(call.uuid.data(), event.detail, sizeof(Uuid)); }

void as_mark(const cuda_event& event, CudaCall& call) {
  with_uuid(event, call);
  call.subject = event.arguments[1];
  if (event.arguments[0] == LEAKD_MARK_ALLOCATED) call.kind = Kind::kMarkAllocated;
  if (event.arguments[0] == LEAKD_MARK_FREED) call.kind = Kind::kMarkFreed;
  if (event.arguments[0] == LEAKD_MARK_POOL_SIZE) call.kind = Kind::kMarkPoolSize;
}

// Entries with no suffix that take 32-bit sizes are left out: no toolkit since 3.2 calls them.
constexpr auto kEntries = std::to_array<CudaEntry>({
    {{"cuMemAlloc_v2", "cudaMalloc"}, Kind::kAllocate, 1, 2},
    {{"cuMemAllocManaged", "cudaMallocManaged"}, Kind::kAllocate, 1, 2},
    {.symbols = {"cuMemAllocPitch_v2", "cudaMallocPitch"},
     .kind = Kind::kAllocate,
     .result = 1,
     .size = 3,
     .detail = 2,
     .refine = by_pitch},
    {.symbols = {"cudaMalloc3D"},
     .kind = Kind::kAllocate,
     .result = 1,
     .detail = 1,
     .extent = true,
     .refine = by_pitch_3d},
    {{"cuMemAllocAsync", "cuMemAllocAsync_ptsz"}, Kind::kAllocateAsync, 1, 2},
    {{"cudaMallocAsync", "cudaMallocAsync_ptsz"}, Kind::kAllocateAsync, 1, 2},
    {{"cuMemAllocFromPoolAsync", "cuMemAllocFromPoolAsync_ptsz"}, Kind::kAllocateAsync, 1, 2, 3},
    {{"cudaMallocFromPoolAsync", "cudaMallocFromPoolAsync_ptsz"}, Kind::kAllocateAsync, 1, 2, 3},
    {{"cuMemFree_v2", "cuMemFreeAsync", "cuMemFreeAsync_ptsz"}, Kind::kFree},
    {{"cudaFree", "cudaFreeAsync", "cudaFreeAsync_ptsz"}, Kind::kFree},

    {.symbols = {"cuMemHostAlloc", "cuMemAllocHost_v2"},
     .kind = Kind::kAllocate,
     .result = 1,
     .size = 2,
     .pinned = true},
    {.symbols = {"cudaHostAlloc", "cudaMallocHost"}, .kind = Kind::kAllocate, .result = 1, .size = 2, .pinned = true},
    {.symbols = {"cuMemFreeHost", "cudaFreeHost"}, .kind = Kind::kFree, .pinned = true},
    {.symbols = {"cuMemHostRegister_v2", "cudaHostRegister"}, .kind = Kind::kRegister, .size = 2, .pinned = true},
    {.symbols = {"cuMemHostUnregister", "cudaHostUnregister"}, .kind = Kind::kUnregister, .pinned = true},

    {.symbols = {"cuArrayCreate_v2"}, .kind = Kind::kCreateArray, .result = 1, .detail = 2, .refine = as_array},
    {.symbols = {"cuArray3DCreate_v2"}, .kind = Kind::kCreateArray, .result = 1, .detail = 2, .refine = as_array_3d},
    {.symbols = {"cuMipmappedArrayCreate"}, .kind = Kind::kCreateArray, .result = 1, .detail = 2, .refine = as_mipmap},
    {.symbols = {"cudaMallocArray"}, .kind = Kind::kCreateArray, .result = 1, .detail = 2, .refine = as_runtime_array},
    {.symbols = {"cudaMalloc3DArray"},
     .kind = Kind::kCreateArray,
     .result = 1,
     .detail = 2,
     .extent = true,
     .refine = as_runtime_array_3d},
    {.symbols = {"cudaMallocMipmappedArray"},
     .kind = Kind::kCreateArray,
     .result = 1,
     .detail = 2,
     .extent = true,
     .refine = as_runtime_mipmap},
    {{"cuArrayDestroy", "cuMipmappedArrayDestroy"}, Kind::kDestroyArray},
    {{"cudaFreeArray", "cudaFreeMipmappedArray"}, Kind::kDestroyArray},

    {.symbols = {"cuMemCreate"},
     .kind = Kind::kCreateHandle,
     .result = 1,
     .size = 2,
     .detail = 3,
     .refine = at_location},
    {.symbols = {"cuMemRetainAllocationHandle"}, .kind = Kind::kRetainHandle, .result = 1, .other = 2},
    {.symbols = {"cuMemImportFromShareableHandle"}, .kind = Kind::kImportHandle, .result = 1},
    {{"cuMemRelease"}, Kind::kReleaseHandle},
    {.symbols = {"cuMemMap"}, .kind = Kind::kMap, .size = 2, .other = 4},
    {.symbols = {"cuMemUnmap"}, .kind = Kind::kUnmap, .size = 2},

    {.symbols = {"cuMemPoolCreate"}, .kind = Kind::kNamePool, .result = 1, .detail = 2, .refine = at_location},
    {.symbols = {"cuDeviceGetDefaultMemPool", "cuDeviceGetMemPool"}, .kind = Kind::kNamePool, .result = 1, .device = 2},
    {.symbols = {"cuCtxCreate_v2"}, .kind = Kind::kCreateContext, .result = 1, .device = 3},
    {.symbols = {"cuCtxCreate_v3"}, .kind = Kind::kCreateContext, .result = 1, .device = 5},
    {.symbols = {"cuCtxCreate_v4"}, .kind = Kind::kCreateContext, .result = 1, .device = 4},
    {{"cuCtxDestroy_v2", "cuCtxDestroy"}, Kind::kDestroyContext},
    {.symbols = {"cuDevicePrimaryCtxRetain"}, .kind = Kind::kRetainPrimary, .result = 1, .device = 2},
    {.symbols = {"cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxRelease"},
     .kind = Kind::kReleasePrimary,
     .device = 1},
    {.symbols = {"cuDevicePrimaryCtxReset_v2", "cuDevicePrimaryCtxReset"}, .kind = Kind::kResetPrimary, .device = 1},
    {{"cuCtxSetCurrent"}, Kind::kSetContext},
    {{"cuCtxPushCurrent_v2"}, Kind::kPushContext},
    {{"cuCtxPopCurrent_v2"}, Kind::kPopContext},
    {.symbols = {"cuDeviceGetUuid_v2", "cuDeviceGetUuid"},
     .kind = Kind::kNameDevice,
     .device = 2,
     .detail = 1,
     .refine = with_uuid},
    {.symbols = {LEAKD_MARK_SYMBOL}, .kind = Kind::kNameDevice, .size = 3, .device = 4, .detail = 5, .refine = as_mark},
});

AllocatorRow row_of(std::string_view symbol, uint16_t index) {
  using enum CudaCall::Kind;
  const CudaEntry& entry = kEntries.at(index);
  if (symbol == LEAKD_MARK_SYMBOL) {
    return {symbol,
            symbol,
            {.role = ROLE_MARK, .size_argument = entry.size, .pointer_argument = entry.detail, .row = index}};
  }
  const bool runtime = symbol.starts_with("cuda");
  probe_spec spec{.role = ROLE_CUDA,
                  .size_argument = entry.size,
                  .pointer_argument = entry.detail,
                  .result_argument = entry.result,
                  .row = index};
  if (runtime) spec.flags |= PROBE_RUNTIME;
  if (entry.extent) spec.flags |= PROBE_EXTENT;
  if (entry.kind >= kNamePool) spec.flags |= PROBE_BOOKKEEPING;
  if (std::ranges::contains(std::array{kAllocate, kAllocateAsync, kRegister, kCreateArray, kCreateHandle},
                            entry.kind)) {
    spec.flags |= PROBE_ALLOCATES;
  }
  return {runtime ? "cudaFree" : kCudaDriver, symbol, spec};
}

}  // namespace

std::span<const AllocatorRow> cuda_rows() {
  static const auto rows = [] {
    std::vector<AllocatorRow> all;
    for (size_t index = 0; index < kEntries.size(); ++index) {
      for (const std::string_view symbol : kEntries[index].symbols) {
        if (!symbol.empty()) all.push_back(row_of(symbol, static_cast<uint16_t>(index)));
      }
    }
    return all;
  }();
  return rows;
}

bool switches_context(uint32_t row) {
  return std::ranges::contains(std::array{Kind::kSetContext, Kind::kPushContext, Kind::kPopContext},
                               kEntries.at(row).kind);
}

std::optional<CudaCall> decode(const cuda_event& event) {
  const CudaEntry& entry = kEntries.at(event.row);
  const auto argument = [&](uint8_t number) { return number == 0 ? 0 : event.arguments[number - 1]; };
  CudaCall call{.kind = entry.kind,
                .thread = event.header.thread,
                .began = event.began,
                .ended = event.ended,
                .subject = entry.result != 0 ? event.result : argument(1),
                .other = argument(entry.other),
                .bytes = argument(entry.size),
                .device = entry.device != 0 ? static_cast<int>(argument(entry.device)) : kUnknownDevice,
                .pinned = entry.pinned};
  if (entry.refine != nullptr) entry.refine(event, call);
  if (call.device < kUnknownDevice || call.device >= kMostDevices) return std::nullopt;
  if (call.kind == Kind::kNameDevice && call.uuid == Uuid{}) return std::nullopt;
  call.bytes = std::min(call.bytes, kMostBytes);
  return call;
}

}  // namespace leakd
