#include "daemon/trace/control_flow.h"

#include <gmock/gmock.h>

#include <tuple>

namespace leakd {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Code = std::vector<uint8_t>;
using Exit = std::tuple<uint64_t, int, int, uint32_t>;  // address, condition, register, depth

constexpr int kNotEqual = 5;
constexpr int kRax = 0;
constexpr int kRbx = 3;

CodeReader reader_of(const Code& code) {
  return [&code](uint64_t address) { return std::as_bytes(std::span(code)).subspan(std::min(address, code.size())); };
}

// Of the function at 0.
std::vector<Exit> exits_of(const Code& code, const std::set<uint64_t>& taken = {}, uint64_t size = 0,
                           const std::set<uint64_t>& others = {}) {
  const AddressRange function{0, size != 0 ? size : code.size()};
  std::vector<Exit> found;
  for (const auto& [address, exit] : ControlFlow(reader_of(code), {&function, 1}, others).exits(taken)) {
    EXPECT_EQ((exit.flags & PROBE_STEPPED) != 0, code[address] == 0xc3);
    found.emplace_back(address, exit.condition, exit.result_register, exit.depth);
  }
  return found;
}

Exit at_return(uint64_t address) { return {address, ALWAYS, kRax, 0}; }

// push rbx; je fail; mov rax, rbx; add rsp, 16; pop rbx; ret; fail: ud2
Code fast_path() { return {0x53, 0x74, 0x09, 0x48, 0x89, 0xd8, 0x48, 0x83, 0xc4, 0x10, 0x5b, 0xc3, 0x0f, 0x0b}; }

TEST(ControlFlow, ReadsTheResultAtTheLastBranch) {
  EXPECT_THAT(exits_of(fast_path()), ElementsAre(Exit{1, kNotEqual, kRbx, 24}));
}

TEST(ControlFlow, TakesTheReturnWhereNoBranchWillDo) {
  EXPECT_THAT(exits_of(fast_path(), {1}), ElementsAre(at_return(11)));
  EXPECT_THAT(exits_of({0x74, 0x04, 0x48, 0x8b, 0x03, 0xc3, 0xcc}), ElementsAre(at_return(5)));  // mov rax, [rbx]
  EXPECT_THAT(exits_of({0x74, 0x03, 0x89, 0xd8, 0xc3, 0xcc}), ElementsAre(at_return(4)));        // mov eax, ebx
  EXPECT_THAT(exits_of({0x74, 0x02, 0xc9, 0xc3, 0xcc}), ElementsAre(at_return(3)));              // leave
  EXPECT_THAT(exits_of({0x74, 0x02, 0xff, 0xd0, 0xc3}), ElementsAre(at_return(4)));              // call rax
  EXPECT_THAT(exits_of({0x74, 0x01, 0xc3, 0xc3}), ElementsAre(at_return(2), at_return(3)));      // both ways return
}

TEST(ControlFlow, FollowsTailCallsButNotIntoOtherProbedFunctions) {
  const Code code{0xeb, 0x01, 0xcc, 0x31, 0xc0, 0xc3};  // jmp other; other: xor eax, eax; ret
  EXPECT_THAT(exits_of(code, {}, 2), ElementsAre(at_return(5)));
  EXPECT_THAT(exits_of(code, {}, 2, {3}), IsEmpty());
}

TEST(ControlFlow, FindsWhatLiesBehindAJumpTable) {
  EXPECT_THAT(exits_of({0xff, 0xe0, 0xc3, 0x31, 0xc0, 0xc3}), ElementsAre(at_return(2), at_return(5)));  // jmp rax
}

TEST(ControlFlow, StopsAfterACallThatNeverReturns) {
  EXPECT_THAT(exits_of({0xff, 0xd0, 0xc3}, {}, 2), IsEmpty());
  // Padding of zeros decodes out of step with the code after it.
  EXPECT_THAT(exits_of({0xff, 0xd0, 0x00, 0x3c, 0xc3, 0xc3}), IsEmpty());
}

TEST(ControlFlow, TellsAFunctionThatOnlyForwards) {
  const Code code{0xf3, 0x0f, 0x1e, 0xfa, 0xeb, 0x00, 0xc3, 0xeb, 0x00, 0xff, 0x25, 0, 0, 0, 0};
  EXPECT_TRUE(only_forwards(reader_of(code), 0, {6}));
  EXPECT_FALSE(only_forwards(reader_of(code), 0, {}));
  EXPECT_TRUE(only_forwards(reader_of(code), 7, {}));  // through the PLT
  EXPECT_FALSE(only_forwards(reader_of(code), 6, {}));
}

}  // namespace
}  // namespace leakd
