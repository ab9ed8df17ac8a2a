#include "client/top/screen.h"

#include <langinfo.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdlib>
#include <cwchar>

#include "client/text/spans.h"

#define NCURSES_NOMACROS
#include <curses.h>

namespace leakd::client {
namespace {

wchar_t in_ascii(wchar_t character) {
  constexpr std::wstring_view kGlyphs = L"▁▂▃▄▅▆▇├└─…▽△";
  constexpr std::wstring_view kStandIns = L"_.-~=+#|`-~v^";
  if (character < 0x80) return character;
  const size_t at = kGlyphs.find(character);
  return at != std::wstring_view::npos ? kStandIns[at] : L'?';
}

// Colour pair N is the terminal's colour N.
void set_attributes(const std::vector<int>& codes, bool coloured) {
  attr_t attributes = A_NORMAL;
  short pair = 0;
  for (const int code : codes) {
    attributes |= code == 1 ? A_BOLD : code == 2 ? A_DIM : code == 7 ? A_REVERSE : A_NORMAL;
    if (coloured && code > 30 && code < 38) pair = static_cast<short>(code - 30);
  }
  attr_set(attributes, pair, nullptr);
}

void paint_line(int row, const std::string& line, bool coloured, bool unicode) {
  move(row, 0);
  int room = COLS;
  for (const Span& span : spans_of(line)) {
    set_attributes(span.attributes, coloured);
    std::wstring text(span.text.size(), L'\0');
    text.resize(std::min(std::mbstowcs(text.data(), std::string(span.text).c_str(), text.size()), text.size()));
    for (wchar_t character : text) {
      if (!unicode || wcwidth(character) < 0) character = in_ascii(character);
      room -= wcwidth(character);
      if (room < 0) return;
      addnwstr(&character, 1);
    }
  }
}

std::optional<char32_t> function_key(wint_t code) {
  constexpr auto kKeys = std::to_array<std::pair<wint_t, Key>>({{KEY_BACKSPACE, kBackspace},
                                                                {KEY_ENTER, kEnter},
                                                                {KEY_UP, kUp},
                                                                {KEY_DOWN, kDown},
                                                                {KEY_LEFT, kLeft},
                                                                {KEY_RIGHT, kRight},
                                                                {KEY_PPAGE, kPageUp},
                                                                {KEY_NPAGE, kPageDown},
                                                                {KEY_HOME, kHome},
                                                                {KEY_END, kEnd}});
  if (code >= KEY_F(1) && code <= KEY_F(12)) return kF0 + (code - KEY_F0);
  const auto* const found = std::ranges::find(kKeys, code, &std::pair<wint_t, Key>::first);
  return found != kKeys.end() ? std::optional<char32_t>(found->second) : std::nullopt;
}

}  // namespace

Result<std::unique_ptr<Screen>> Screen::open(bool coloured) {
  // The lines are UTF-8 whatever the locale is. Where the user's is not, only ASCII reaches the terminal.
  std::setlocale(LC_CTYPE, "");
  const bool unicode = std::string_view(nl_langinfo(CODESET)) == "UTF-8";
  if (!unicode) std::setlocale(LC_CTYPE, "C.UTF-8");
  for (const char* name : {"LINES", "COLUMNS"}) unsetenv(name);  // curses would keep to them after a resize
  if (newterm(nullptr, stdout, stdin) == nullptr) {
    return fail(Failure::kUnsupported, "this terminal's type is unknown. Set TERM, as to xterm-256color.");
  }
  cbreak();
  noecho();
  keypad(stdscr, true);
  curs_set(0);
  set_escdelay(25);
  coloured = coloured && has_colors() && start_color() == OK;
  if (coloured) {
    const short background = use_default_colors() == OK ? -1 : COLOR_BLACK;
    for (short colour = COLOR_RED; colour <= COLOR_WHITE; ++colour) init_pair(colour, colour, background);
  }
  return std::unique_ptr<Screen>(new Screen(coloured, unicode));
}

Screen::~Screen() { endwin(); }

Size Screen::size() const { return {static_cast<size_t>(COLS), static_cast<size_t>(LINES)}; }

void Screen::show(const std::vector<std::string>& coloured_lines) const {
  erase();
  for (int row = 0; row < LINES && std::cmp_less(row, coloured_lines.size()); ++row) {
    paint_line(row, coloured_lines[row], coloured_, unicode_);
  }
  refresh();
}

std::optional<char32_t> Screen::next_key(std::chrono::milliseconds patience) const {
  timeout(static_cast<int>(patience.count()));
  wint_t code = 0;
  const int kind = get_wch(&code);
  if (kind == ERR) return std::nullopt;
  if (kind == KEY_CODE_YES) return function_key(code);
  switch (code) {
    case '\n':
      return kEnter;
    case '\x1b':
      return kEscape;
    case '\b':
    case '\x7f':
      return kBackspace;
    case '\f':  // Ctrl-L
      wrefresh(curscr);
      return std::nullopt;
    default:
      return code;
  }
}

}  // namespace leakd::client
