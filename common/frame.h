#pragma once

#include <cstdint>
#include <string>

namespace leakd {

enum class Language { kNative, kPython };

// Whose code a frame is. A finding is headed by the innermost frame of the highest rank in its stack.
enum class Origin {
  kPlumbing,  // the interpreter's own machinery, folded by default
  kRuntime,   // the C and C++ runtimes and their headers, Python's standard library
  kLibrary,   // an installed library or package, or code with no source line
  kUser,      // the user's own source line
};

// One frame as a person reads it. Unknown parts are empty or zero, never guessed.
struct Frame {
  std::string function;
  std::string file;
  uint32_t line = 0;
  std::string source;  // the line's text, where the file is known to be the one that runs
  std::string module;
  std::string build_id;
  uint64_t offset = 0;  // the address in the module's ELF file, as addr2line takes it
  bool inlined = false;
  Language language = Language::kNative;
  Origin origin = Origin::kLibrary;
};

}  // namespace leakd
