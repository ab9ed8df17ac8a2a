// What a parser does with a job's files: headers, symbols, unwind tables, DWARF, links to other files, and sources.
// The input stands for every file that it opens.

#include <sys/mman.h>

#include "daemon/stacks/worker/parser.h"
#include "tests/fuzz/fuzzer.h"

namespace leakd {
namespace {

class FakeSupplier : public Supplier {
 public:
  explicit FakeSupplier(std::string_view contents) {
    require(write(file_.get(), contents.data(), contents.size()) == std::ssize(contents));
  }

  Result<Fd> open_located(const Fd& /*located*/) override { return Fd(dup(file_.get())); }
  Result<Fd> open_in_job(const std::string& /*path*/) override { return open_located(file_); }
  Result<Fd> open_host_debug_file(const std::string& /*path*/) override { return open_located(file_); }
  Result<Fd> download(const std::string& /*build_id*/) override { return open_located(file_); }
  Result<Fd> scratch_file(uint64_t bytes) override {
    if (bytes > 1 << 20) return fail(Failure::kUnsupported, "too large");
    return Fd(memfd_create("scratch", MFD_CLOEXEC));
  }

 private:
  Fd file_{memfd_create("fuzzed", MFD_CLOEXEC)};
};

// No file may make a parser give an answer that the daemon refuses.
template <typename What>
What::Answer put_to(FileParser& parser, const What& what) {
  auto answer = wire::decode<Result<typename What::Answer>>(parser.answer({{"/lib/job.so", 0}, what}, Fd())).value();
  require(!answer || what.is_sound(*answer));
  return answer ? std::move(*answer) : typename What::Answer();
}

}  // namespace

bool fuzz(std::string_view input) {
  FakeSupplier supplier(input);
  FileParser parser(supplier);
  put_to(parser, ask::SourceLine{input.size() % 8 + 1, INT64_MAX});
  const ElfSummary summary = put_to(parser, ask::Summary());
  put_to(parser, ask::Symbol{"_ZN4shop8checkoutIiEET_S1_PFvPViE", false});
  const auto function = put_to(parser, ask::Symbol{"buy"});
  const uint64_t start = function ? function->address : summary.entry;
  put_to(parser, ask::Bytes{summary.file_offset(start).value_or(0), 64});
  put_to(parser, ask::HasDebugInfo());

  std::vector<uint64_t> addresses;
  for (uint64_t offset = 0; offset < 128; offset += 4) addresses.push_back(start - 64 + offset);
  const auto rules = put_to(parser, ask::Rules{addresses}).items;
  const auto names = put_to(parser, ask::Names{addresses}).items;
  return std::ranges::contains(rules, FrameRules::Kind::kOrdinary, &FrameRules::kind) &&
         std::ranges::any_of(names, [](const ask::Calls& found) { return found.calls.back().function == "buy"; });
}

std::vector<std::string> seeds() {
  std::vector<std::string> all;
  for (const char* variant : {"gcc", "clang", "old", "compressed", "stripped"}) {
    all.push_back(read_file(std::format("{}/elf_seed_{}", SEEDS_DIR, variant)).value());
  }
  return all;
}

}  // namespace leakd
