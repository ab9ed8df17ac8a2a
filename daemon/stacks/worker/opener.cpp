#include "daemon/stacks/worker/opener.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include <filesystem>

#include "daemon/stacks/questions.h"
#include "daemon/stacks/worker/elf_reader.h"
#include "daemon/stacks/worker/supplier.h"

namespace leakd {
namespace {

// Opening a device or a FIFO can block or have effects, so the type is checked first.
Result<Fd> open_regular(const Fd& located) {
  if (const auto status = status_of(located); !status) return std::unexpected(status.error());
  Fd file(open(std::format("/proc/self/fd/{}", located.get()).c_str(), O_RDONLY | O_NONBLOCK));
  if (!file) return fail_errno("opening it as the job's user");
  return file;
}

Result<Fd> open_inside(const Fd& root, const std::string& path) {
  open_how how{.flags = O_PATH, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  Fd located;
  // The kernel gives up on a ".." if anything on the machine is renamed or mounted meanwhile.
  for (int tries = 0; !located && (tries == 0 || errno == EAGAIN) && tries < 16; ++tries) {
    located = Fd(static_cast<int>(syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
  }
  if (!located) return fail_errno(path);
  // The kernel's own files claim to be regular and empty, and reading some of them has effects.
  if (status_of(located).value_or({}).size == 0) return fail(Failure::kInvalid, "{}: not a plain file", path);
  return open_regular(located);
}

Result<Fd> open_host_debug_file(const std::filesystem::path& path) {
  const std::string normal = path.lexically_normal();
  if (!normal.starts_with(std::format("{}/", kDebugRoot))) return fail(Failure::kDenied, "not a debug file");
  return open_file("/", O_PATH | O_DIRECTORY).and_then([&](const Fd& root) { return open_inside(root, normal); });
}

}  // namespace

void serve_as_opener(const Channel& parser) {
  Patience endless;
  const Fd root = parser.receive_file(endless).value_or(Fd());
  while (true) {
    Fd located;
    const auto order = parser.receive<OpenOrder>(endless, &located);
    if (!order) return;
    const auto file = order->where == OpenOrder::Where::kAttached ? open_regular(located)
                      : order->where == OpenOrder::Where::kInJob  ? open_inside(root, order->path)
                                                                  : open_host_debug_file(order->path);
    if (!parser.send_file(file, endless)) return;
  }
}

}  // namespace leakd
