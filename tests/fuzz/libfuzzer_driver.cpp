#include <cstdint>
#include <filesystem>
#include <format>
#include <fstream>

#include "tests/fuzz/fuzzer.h"

// A folder as the last argument is the corpus, and gets the seeds.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::filesystem::path last = (*arguments)[*count - 1];
  if (!std::filesystem::is_directory(last)) return 0;
  size_t number = 0;
  for (const std::string& seed : leakd::seeds()) std::ofstream(last / std::format("seed-{}", number++)) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  leakd::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
