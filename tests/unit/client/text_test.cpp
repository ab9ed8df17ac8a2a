#include "common/text.h"

#include <gtest/gtest.h>

#include "client/text/short_name.h"

namespace leakd::client {
namespace {

using namespace std::string_view_literals;

TEST(Printable, KeepsTextInAnyScript) { EXPECT_EQ(printable("træn_数据.py \\n 🔥"), "træn_数据.py \\n 🔥"); }

TEST(Printable, SpellsOutWhatATerminalWouldObey) {
  EXPECT_EQ(printable("\x1b[2Ja\r\n\0\x7f"sv), R"(\x1b[2Ja\x0d\x0a\x00\x7f)");
  EXPECT_EQ(printable("\u009b31m"), "\\u009b31m");
  EXPECT_EQ(printable("a\u202eb\u202c\u2066c\u2069"), "a\\u202eb\\u202c\\u2066c\\u2069");
  EXPECT_EQ(printable("a\tb"), "a b");
}

TEST(Printable, SpellsOutInvalidBytes) { EXPECT_EQ(printable("caf\xe9 \x9b"), R"(caf\xe9 \x9b)"); }

TEST(ValidUtf8, KeepsValidText) {
  constexpr auto kText = "\0\n\u0080\u07ff\u0800\ud7ff\ue000\U00010000\U0010ffff"sv;
  EXPECT_EQ(valid_utf8(kText), kText);
}

TEST(ValidUtf8, ReplacesEachByteOfAnIllFormedSequence) {
  for (const std::string bytes : {"\x80", "\xff", "\xc0\xaf", "\xe0\x9f\xbf", "\xe2\x82", "\xed\xa0\x80",
                                  "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80\x80"}) {
    std::string replaced;
    for (size_t i = 0; i < bytes.size(); ++i) replaced += "\uFFFD";
    EXPECT_EQ(valid_utf8(bytes), replaced);
    EXPECT_EQ(valid_utf8(bytes + "é"), replaced + "é");
  }
}

TEST(Utf8Prefix, NeverCutsACharacter) {
  EXPECT_EQ(utf8_prefix("a数b", 3), "a");
  EXPECT_EQ(utf8_prefix("a数b", 4), "a数");
  EXPECT_EQ(utf8_prefix("a数b", 99), "a数b");
}

TEST(ShortName, LeavesShortNames) {
  EXPECT_EQ(short_name("Model::Model(int)"), "Model::Model(int)");
  EXPECT_EQ(short_name("<module>"), "<module>");
}

TEST(ShortName, DropsTemplateArgumentsAndParameters) {
  EXPECT_EQ(short_name("std::vector<std::pair<int, float>, std::allocator<std::pair<int, float> > >::resize(long)"),
            "std::vector<...>::resize(...)");
}

TEST(ShortName, KnowsBracketsThatArePartOfAName) {
  EXPECT_EQ(short_name("(anonymous namespace)::Loader<float, 3>::operator()(int, int) const"),
            "(anonymous namespace)::Loader<...>::operator()(...) const");
  EXPECT_EQ(short_name("std::basic_ostream<char, std::char_traits<char> >::operator<<(int)"),
            "std::basic_ostream<...>::operator<<(...)");
}

TEST(ShortName, LeavesUnmatchedBrackets) {
  constexpr auto kName = "a_name_that_is_long_enough_to_be_shortened<with, no, end";
  EXPECT_EQ(short_name(kName), kName);
}

TEST(ShortName, CutsTheMiddleOfWhatIsStillLong) {
  EXPECT_EQ(short_name("at::" + std::string(200, 'x') + "::empty"),
            "at::" + std::string(18, 'x') + "..." + std::string(56, 'x') + "::empty");
}

}  // namespace
}  // namespace leakd::client
