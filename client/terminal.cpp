#include "client/terminal.h"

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

}  // namespace

bool is_terminal(int descriptor) { return isatty(descriptor) != 0 && environment("TERM") != "dumb"; }

Palette output_palette() { return {.coloured = is_terminal(STDOUT_FILENO) && environment("NO_COLOR").empty()}; }

bool write_output(std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
}

void tell(std::string_view message) { std::fprintf(stderr, "leakctl: %s\n", printable(message).c_str()); }

}  // namespace leakd::client
