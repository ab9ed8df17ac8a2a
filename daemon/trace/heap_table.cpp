#include "daemon/trace/heap_table.h"

#include <initializer_list>

#include "daemon/trace/allocators.h"

namespace leakd {
namespace {

using Signatures = std::initializer_list<std::string_view>;

std::vector<AllocatorFunction> allocating(Signatures signatures) {
  std::vector<AllocatorFunction> functions;
  for (const std::string_view text : signatures) {
    functions.push_back(
        parse_function(text, text.contains("block") ? FunctionKind::kResize : FunctionKind::kAllocate).value());
  }
  return functions;
}

std::vector<AllocatorFunction> freeing(Signatures signatures) {
  std::vector<AllocatorFunction> functions;
  for (const std::string_view text : signatures) functions.push_back(parse_function(text, FunctionKind::kFree).value());
  return functions;
}

HeapAllocator jemalloc() {
  return {.name = "jemalloc",
          .marker = "mallocx",
          .hidden_marker = "mallocx",
          .prefixes = {"", "je_", "_rjem_", "je_arrow_"},
          .library = "libjemalloc",
          .bin_precision = 2,
          .functions = {.allocate = allocating({"mallocx(size)", "rallocx(block, size)"}),
                        .free = freeing({"dallocx(block)", "sdallocx(block, size)"})}};
}

HeapAllocator tcmalloc() {
  return {
      .name = "tcmalloc",
      .marker = "tc_malloc",
      .hidden_marker = "tc_malloc",
      .library = "libtcmalloc",
      .bin_precision = 3,
      .functions = {.allocate =
                        allocating({"tc_malloc(size)", "tc_malloc_skip_new_handler(size)", "tc_calloc(count, size)",
                                    "tc_realloc(block, size)", "tc_memalign(_, size)",
                                    "tc_posix_memalign(result, _, size)", "tc_valloc(size)", "tc_pvalloc(size)"}),
                    .may_throw =
                        allocating({"tc_new(size)", "tc_newarray(size)", "tc_new_nothrow(size)",
                                    "tc_newarray_nothrow(size)", "tc_new_aligned(size)", "tc_newarray_aligned(size)",
                                    "tc_new_aligned_nothrow(size)", "tc_newarray_aligned_nothrow(size)"}),
                    .free = freeing({"tc_free(block)", "tc_cfree(block)", "tc_free_sized(block, size)",
                                     "tc_delete(block)", "tc_deletearray(block)", "tc_delete_sized(block, size)",
                                     "tc_deletearray_sized(block, size)"})},
      .continuations = {"_ZN8tcmalloc27allocate_full_cpp_throw_oomEm", "_ZN8tcmalloc29allocate_full_cpp_nothrow_oomEm",
                        "_ZN8tcmalloc11ThreadCache21FetchFromCentralCacheEjiPFPvmE"}};
}

HeapAllocator mimalloc() {
  return {
      .name = "mimalloc",
      .marker = "mi_free",
      .hidden_marker = "mi_free",
      .unless = "Py_Initialize",  // CPython's own copy is inlined into its callers, and holds objects that it recycles
      .library = "libmimalloc",
      .bin_precision = 2,
      .functions = {
          .allocate = allocating({"mi_malloc(size)",
                                  "mi_zalloc(size)",
                                  "mi_malloc_small(size)",
                                  "mi_zalloc_small(size)",
                                  "mi_calloc(count, size)",
                                  "mi_mallocn(count, size)",
                                  "mi_realloc(block, size)",
                                  "mi_reallocf(block, size)",
                                  "mi_rezalloc(block, size)",
                                  "mi_reallocn(block, count, size)",
                                  "mi_recalloc(block, count, size)",
                                  "mi_reallocarray(block, count, size)",
                                  "mi_malloc_aligned(size)",
                                  "mi_malloc_aligned_at(size)",
                                  "mi_zalloc_aligned(size)",
                                  "mi_zalloc_aligned_at(size)",
                                  "mi_calloc_aligned(count, size)",
                                  "mi_calloc_aligned_at(count, size)",
                                  "mi_realloc_aligned(block, size)",
                                  "mi_realloc_aligned_at(block, size)",
                                  "mi_rezalloc_aligned(block, size)",
                                  "mi_recalloc_aligned(block, count, size)",
                                  "mi_posix_memalign(result, _, size)",
                                  "mi_memalign(_, size)",
                                  "mi_aligned_alloc(_, size)",
                                  "mi_valloc(size)",
                                  "mi_pvalloc(size)",
                                  "mi_heap_malloc(_, size)",
                                  "mi_heap_zalloc(_, size)",
                                  "mi_heap_malloc_small(_, size)",
                                  "mi_heap_calloc(_, count, size)",
                                  "mi_heap_mallocn(_, count, size)",
                                  "mi_heap_realloc(_, block, size)",
                                  "mi_heap_malloc_aligned(_, size)",
                                  "mi_heap_zalloc_aligned(_, size)",
                                  "mi_heap_realloc_aligned(_, block, size)",
                                  "mi_theap_malloc(_, size)",
                                  "mi_theap_zalloc(_, size)",
                                  "mi_theap_calloc(_, count, size)",
                                  "mi_theap_malloc_aligned(_, size)",
                                  "mi_theap_realloc(_, block, size)"}),
          .may_throw = allocating({"mi_new(size)", "mi_new_nothrow(size)", "mi_new_n(count, size)",
                                   "mi_new_aligned(size)", "mi_new_aligned_nothrow(size)", "mi_heap_alloc_new(_, size)",
                                   "mi_heap_alloc_new_n(_, count, size)"}),
          .free = freeing({"mi_free(block)", "mi_free_small(block)", "mi_ufree(block)", "mi_free_aligned(block)",
                           "mi_free_size(block, size)", "mi_free_size_aligned(block, size)"})}};
}

}  // namespace

std::span<const HeapAllocator> heap_allocators() {
  // A static program may have a C library's allocator and another. The first that is listed owns the standard names.
  static const std::vector<HeapAllocator> table{
      {.name = "glibc", .marker = kGlibc, .hidden_marker = "_int_malloc", .is_c_library = true},
      {.name = "musl",
       .marker = "__dls3",
       .hidden_marker = "__malloc_context",
       .is_c_library = true,
       .bin_precision = 2},
      jemalloc(),
      tcmalloc(),
      mimalloc(),
  };
  return table;
}

const HeapAllocator& nameless_allocator() {
  static const HeapAllocator allocator{.name = "the program's own malloc", .bin_precision = 2};
  return allocator;
}

// reallocarray is left out. It jumps to realloc, which may be another allocator's.
const FunctionTable& c_functions() {
  static const FunctionTable table{
      .allocate =
          allocating({"malloc(size)", "calloc(count, size)", "realloc(block, size)", "posix_memalign(result, _, size)",
                      "aligned_alloc(_, size)", "memalign(_, size)", "valloc(size)", "pvalloc(size)"}),
      .free = freeing({"free(block)", "free_sized(block, size)", "free_aligned_sized(block, _, size)"})};
  return table;
}

// Even the nothrow forms call the program's new_handler.
const FunctionTable& cpp_operators() {
  static const FunctionTable table{
      .may_throw = allocating({"_Znwm(size)", "_Znam(size)", "_ZnwmRKSt9nothrow_t(size)", "_ZnamRKSt9nothrow_t(size)",
                               "_ZnwmSt11align_val_t(size)", "_ZnamSt11align_val_t(size)",
                               "_ZnwmSt11align_val_tRKSt9nothrow_t(size)", "_ZnamSt11align_val_tRKSt9nothrow_t(size)"}),
      .free = freeing({"_ZdlPv(block)", "_ZdaPv(block)", "_ZdlPvRKSt9nothrow_t(block)", "_ZdaPvRKSt9nothrow_t(block)",
                       "_ZdlPvSt11align_val_t(block)", "_ZdaPvSt11align_val_t(block)",
                       "_ZdlPvSt11align_val_tRKSt9nothrow_t(block)", "_ZdaPvSt11align_val_tRKSt9nothrow_t(block)",
                       "_ZdlPvm(block, size)", "_ZdaPvm(block, size)", "_ZdlPvmSt11align_val_t(block, size)",
                       "_ZdaPvmSt11align_val_t(block, size)"})};
  return table;
}

}  // namespace leakd
