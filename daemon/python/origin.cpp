#include "daemon/python/origin.h"

#include <algorithm>

namespace leakd {
namespace {

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.contains(part); });
}

bool is_in_standard_library(std::string_view file) {
  return contains_any(file, {"/lib/python3.", "/lib64/python3.", "/lib/python38.zip/", "/lib/python39.zip/"}) ||
         (file.contains("/lib/python31") && file.contains(".zip/"));
}

// Notebook cells, the prompt, -c and exec() have such names, and so has code that libraries generate.
Origin origin_without_file(std::string_view name, std::string_view function) {
  if (name.starts_with("<frozen ")) return Origin::kRuntime;
  // dataclasses and namedtuple compile their methods from strings.
  if (name == "<string>" && (function.starts_with("__") || function == "<lambda>")) return Origin::kLibrary;
  const bool generated =
      contains_any(name, {"generated", "<__array_function__", "<eval_with_key>", "<decorator-gen-", "<makefun-gen-"});
  return generated ? Origin::kLibrary : Origin::kUser;
}

}  // namespace

Origin origin_of_python(std::string_view file, std::string_view function) {
  if (file.starts_with('<')) return origin_without_file(file, function);
  if (!package_of(file).empty() || contains_any(file, {"/torchinductor_", "/__autograph_generated_file"})) {
    return Origin::kLibrary;
  }
  return is_in_standard_library(file) ? Origin::kRuntime : Origin::kUser;
}

std::string_view package_of(std::string_view file) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    const size_t start = file.rfind(folder);
    if (start == std::string_view::npos) continue;
    const size_t slash = file.find('/', start + folder.size());
    return slash == std::string_view::npos ? file : file.substr(0, slash + 1);
  }
  return {};
}

}  // namespace leakd
