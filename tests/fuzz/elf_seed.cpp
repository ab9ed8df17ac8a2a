// Compiled into the small libraries from which elf_fuzzer starts.

namespace shop {
namespace {
struct Cart {
  [[gnu::always_inline]] static int fill(volatile int* shelf) { return *shelf + 1; }
};
}  // namespace

template <typename T>
[[gnu::noinline]] T checkout(T count, void (*pay)(volatile int*)) {
  alignas(64) volatile int shelf = count;
  pay(&shelf);
  return Cart::fill(&shelf);
}
}  // namespace shop

extern "C" int buy(void (*pay)(volatile int*)) { return shop::checkout(2, pay) + 1; }
