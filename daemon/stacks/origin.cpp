#include "daemon/stacks/origin.h"

#include <algorithm>
#include <initializer_list>

#include "common/path.h"

namespace leakd {
namespace {

using Parts = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Parts parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.starts_with(part); });
}

bool contains_any(std::string_view text, Parts parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.contains(part); });
}

bool is_runtime(std::string_view path) {
  // "libc.so.6", "libc-2.28.so", and "libgomp-a34b3233.so.1" as a wheel carries it.
  const std::string_view name = base_name(path);
  const std::string_view stem = name.substr(0, name.find_first_of(".-"));
  const Parts runtimes = {"ld",
                          "libc",
                          "libm",
                          "libdl",
                          "librt",
                          "libpthread",
                          "libstdc++",
                          "libc++",
                          "libc++abi",
                          "libgcc_s",
                          "libgomp",
                          "libomp",
                          "libiomp5",
                          "libatomic",
                          "libgfortran",
                          "libjemalloc",
                          "libtcmalloc",
                          "libtcmalloc_minimal",
                          "libmimalloc",
                          "libleakd_sampler",
                          "libleakd_sampler_cxx"};
  return path == "[vdso]" || (name.contains(".so") && std::ranges::contains(runtimes, stem));
}

bool is_in_python_package(std::string_view path) { return contains_any(path, {"/site-packages/", "/dist-packages/"}); }

// Interpreters from pyenv and the like have debug information, and live in a home folder.
bool is_python(std::string_view path) {
  return starts_with_any(base_name(path), {"libpython", "python3"}) || path.contains("/lib-dynload/");
}

bool is_in_conda_prefix(std::string_view path, const JobFiles& files) {
  for (size_t at = path.find("/lib/"); at != std::string_view::npos; at = path.find("/lib/", at + 1)) {
    // The file marks every prefix. It can be empty, which `status` refuses as invalid.
    const auto marker = files.status(std::format("{}/conda-meta/history", path.substr(0, at)));
    if (marker || marker.error().kind == Failure::kInvalid) return true;
  }
  return false;
}

bool is_runtime_source(std::string_view file) {
  return starts_with_any(file, {"/usr/include/", "/rustc/"}) ||
         contains_any(file, {"/include/c++/", "/lib/gcc/", "/lib64/gcc/", "/lib/clang/", "/sysroot/usr/include/",
                             "/libstdc++-v3/", "/libgcc/", "/sysdeps/"});
}

}  // namespace

Origin origin_of_module(std::string_view path, const JobFiles& files) {
  if (is_runtime(path)) return Origin::kRuntime;
  const bool installed = starts_with_any(path, {"/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/", "/usr/local/cuda"}) ||
                         is_python(path) || is_in_python_package(path) || is_in_conda_prefix(path, files);
  return installed ? Origin::kLibrary : Origin::kUser;
}

Origin origin_of_frame(const Frame& frame, Origin of_module) {
  if (of_module == Origin::kRuntime || is_runtime_source(frame.file)) return Origin::kRuntime;
  // A C++ runtime that is linked in statically has names but no lines.
  if (frame.line == 0) {
    const bool standard = starts_with_any(frame.function, {"operator new", "std::", "__gnu_cxx::", "__cxa_"});
    return standard ? Origin::kRuntime : Origin::kLibrary;
  }
  const bool installed =
      is_in_python_package(frame.file) || starts_with_any(frame.file, {"/usr/local/include/", "/usr/local/cuda"});
  return installed ? Origin::kLibrary : of_module;
}

}  // namespace leakd
