#include "client/base/terminal.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "common/text.h"

namespace leakd::client {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Palette palette_of(int descriptor) { return {.coloured = is_terminal(descriptor) && environment("NO_COLOR").empty()}; }

}  // namespace

bool is_terminal(int descriptor) { return isatty(descriptor) != 0 && environment("TERM") != "dumb"; }

Palette output_palette() { return palette_of(STDOUT_FILENO); }
Palette error_palette() { return palette_of(STDERR_FILENO); }

bool write_output(std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
}

void tell(std::string_view message) { std::fprintf(stderr, "leakctl: %s\n", printable(message).c_str()); }

}  // namespace leakd::client
