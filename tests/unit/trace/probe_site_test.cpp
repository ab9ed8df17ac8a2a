#include "daemon/trace/probe_site.h"

#include <gtest/gtest.h>

#include <vector>

namespace leakd {
namespace {

constexpr probe_spec kFirstArgument{.pointer_argument = 1};
constexpr probe_spec kSecondArgument{.size_argument = 2};
constexpr SiteChoice kSteppedEntry{0, false};

SiteChoice site_in(const std::vector<uint8_t>& code, const probe_spec& spec = kFirstArgument) {
  return choose_site(std::as_bytes(std::span(code)), spec);
}

TEST(ProbeSite, TakesAnEntryThatIsEmulated) {
  EXPECT_EQ(site_in({0x53, 0xc3}), (SiteChoice{0, true}));        // push rbx
  EXPECT_EQ(site_in({0x41, 0x54, 0xc3}), (SiteChoice{0, true}));  // push r12
}

TEST(ProbeSite, SkipsWhatWouldBeStepped) {
  EXPECT_EQ(site_in({0xf3, 0x0f, 0x1e, 0xfa, 0x55, 0xc3}), (SiteChoice{4, true}));              // endbr64; push
  EXPECT_EQ(site_in({0x48, 0x85, 0xff, 0x74, 0x00, 0xc3}), (SiteChoice{3, true}));              // test; je
  EXPECT_EQ(site_in({0x48, 0x85, 0xff, 0x0f, 0x84, 0, 0, 0, 0, 0xc3}), (SiteChoice{3, true}));  // test; near je
  EXPECT_EQ(site_in({0x0f, 0x1f, 0x44, 0x00, 0x00, 0x55, 0xc3}), (SiteChoice{5, true}));        // long nop; push
}

TEST(ProbeSite, NeedsOnlyItsOwnArgumentsIntact) {
  const std::vector<uint8_t> clears_esi{0x31, 0xf6, 0x55, 0xc3};
  EXPECT_EQ(site_in(clears_esi, kFirstArgument), (SiteChoice{2, true}));
  EXPECT_EQ(site_in(clears_esi, kSecondArgument), kSteppedEntry);
  EXPECT_EQ(site_in({0x48, 0xf7, 0xe6, 0x55, 0xc3}, {.size_argument = 3}), kSteppedEntry);  // mul writes rdx unnamed
}

TEST(ProbeSite, FollowsAnArgumentIntoAnothersRegister) {
  const std::vector<uint8_t> shifts{0x48, 0x89, 0xfe, 0x31, 0xff, 0x55, 0xc3};  // mov rsi, rdi; xor edi, edi; push
  EXPECT_EQ(site_in(shifts).offset, 5);
  EXPECT_EQ(site_in(shifts).adapt(kFirstArgument).pointer_argument, 2);
  EXPECT_EQ(site_in({0x89, 0xfe, 0x31, 0xff, 0x55, 0xc3}), kSteppedEntry);  // mov esi, edi keeps only half
}

TEST(ProbeSite, NeedsTheStackPointerAtTheReturnAddress) {
  EXPECT_EQ(site_in({0x48, 0x83, 0xec, 0x08, 0x55, 0xc3}), kSteppedEntry);  // sub rsp; push
}

TEST(ProbeSite, NeedsEachCallToPassExactlyOnce) {
  EXPECT_EQ(site_in({0xc3, 0x55}), kSteppedEntry);                                // ret
  EXPECT_EQ(site_in({0xff, 0xe0, 0x55}), kSteppedEntry);                          // jmp rax
  EXPECT_EQ(site_in({0x31, 0xc0, 0xff, 0xc0, 0x75, 0xfc, 0xc3}), kSteppedEntry);  // xor; again: inc; jne again
}

TEST(ProbeSite, FallsBackOnCodeThatCannotBeRead) {
  EXPECT_EQ(site_in({}), kSteppedEntry);
  EXPECT_EQ(site_in({0x06, 0x55}), kSteppedEntry);
}

}  // namespace
}  // namespace leakd
