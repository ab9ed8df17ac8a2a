#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/result.h"
#include "common/typed_reads.h"

namespace leakd {

// One line of /proc/PID/maps.
struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  uint64_t device = 0;
  uint64_t inode = 0;  // 0 where no file backs it
  bool readable = false;
  bool writable = false;
  bool executable = false;
  bool shared = false;
  std::string path;  // as the job sees it; may be "[heap]", be empty, or end in " (deleted)"

  bool operator==(const Mapping&) const = default;
};

// Read-only access to one program image of one process. It never follows an exec or a recycled pid: after
// either, reads fail. Any thread may call it.
class Target : public TypedReads {
 public:
  static Result<Target> open(pid_t pid);
  static Result<Target> open_at(pid_t pid, Result<Fd> proc);  // by its folder in /proc

  // Good only for pid() and reopen(). Unlike open(), it cannot wait for a job that is stuck with its memory locked.
  static Result<Target> pin(pid_t pid);

  // The same process's present image, after an exec too.
  Result<Target> reopen() const;

  pid_t pid() const { return pid_; }
  int proc_directory() const { return proc_.get(); }

  // False once the process has ended or replaced its program.
  bool image_alive() const;

  Result<std::vector<Mapping>> mappings() const;

  // The very file that is mapped, in any mount namespace, even if it has been deleted or replaced. The descriptor can
  // take probes and be given to a worker, but not be read: the job may have chosen a file system that hangs.
  Result<Fd> locate_mapped(const Mapping& mapping) const;

  // Returns how many bytes could be read, from the first on.
  size_t read(uint64_t address, std::span<std::byte> into) const;
  using TypedReads::read;

  // Anonymous, shared and swapped bytes.
  std::optional<uint64_t> memory_bytes() const;

  // A line of /proc/PID/status, without its name.
  std::optional<std::string> status_field(std::string_view name) const;

 private:
  Target(pid_t pid, Fd proc, Fd memory) : pid_(pid), proc_(std::move(proc)), memory_(std::move(memory)) {}

  pid_t pid_;
  Fd proc_;
  Fd memory_;
};

}  // namespace leakd
