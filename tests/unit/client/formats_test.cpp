#include "client/formats/page.h"
#include "client/formats/stack_formats.h"
#include "client/text/profile_text.h"
#include "tests/unit/client/messages.h"

namespace leakd::client {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr auto kDifference = R"pb(
  frames { function: "malloc" module: "/lib/libc.so.6" origin: ORIGIN_RUNTIME }
  frames { function: "eval" origin: ORIGIN_PLUMBING }
  frames { function: "a;b" file: "/t.py" line: 4 origin: ORIGIN_USER }
  frames { function: "main" file: "/t.py" line: 9 origin: ORIGIN_USER }
  samples {
    frames: [ 0, 1, 2, 3 ]
    live_bytes: 2048
    memory: MEMORY_HEAP
  }
  samples {
    frames: [ 0, 2, 1, 3 ]
    live_bytes: 1024
    memory: MEMORY_HEAP
  }
  samples { live_bytes: 10 }
  samples {
    frames: [ 0, 3 ]
    live_bytes: -4096
    memory: MEMORY_HEAP
  }
  omitted_stacks: 3
  moments: [ 0, 2.04, 8 ]
  at_seconds: 8
  since_seconds: 2
)pb";

TEST(Folded, SumsStacksThatDifferOnlyInPlumbing) {
  EXPECT_EQ(folded_stacks(parsed<v1::Profile>(kDifference), false),
            "(other stacks) 10\nmain (/t.py:9);a:b (/t.py:4);malloc 3072\nmain (/t.py:9);malloc -4096\n");
  EXPECT_THAT(folded_stacks(parsed<v1::Profile>(kDifference), true), HasSubstr(";eval;malloc 2048\n"));
}

TEST(LiveBytes, PutTheLargestChangeFirst) {
  EXPECT_THAT(profile_text(parsed<v1::Profile>(kDifference), {}),
              testing::ContainsRegex(R"(-1014 B from 2 s to 8 s into.*-4.0 KiB  heap  t.py:9 in main.*)"
                                     R"(\+2.0 KiB  heap  t.py:4.*\+10 B  from 3 omitted stacks.* 0s 2s 8s)"));
}

TEST(Formats, CarryNoMarkupOrEscapeSequenceOfAJobs) {
  auto report = parsed<v1::Report>("verdict: VERDICT_LEAK job { processes: 2 }");
  auto profile = parsed<v1::Profile>("samples { frames: 0 live_bytes: 1 }");
  v1::Series series;
  const std::string hostile = "\"><evil>\x1b[2J\n";
  poison(report, hostile);
  poison(profile, hostile);
  poison(series, hostile);
  const std::unexpected refusal(CallError{CallError::kRefused, hostile});
  for (const auto& page : {report_page(report, series, profile, true), report_page(report, refusal, refusal, false)}) {
    EXPECT_THAT(page,
                AllOf(HasSubstr("&quot;&gt;&lt;evil&gt;\\x1b[2J"), Not(HasSubstr("<evil")), Not(HasSubstr("\x1b"))));
  }
  for (const auto& text : {profile_text(profile, {}), folded_stacks(profile, false)}) {
    EXPECT_THAT(text, AllOf(HasSubstr("\\x1b[2J\\x0a"), Not(HasSubstr("\x1b"))));
  }
}

}  // namespace
}  // namespace leakd::client
