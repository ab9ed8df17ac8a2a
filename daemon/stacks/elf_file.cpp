#include "daemon/stacks/elf_file.h"

#include <sys/stat.h>

#include <algorithm>

namespace leakd {

Result<ElfFile> ElfFile::open(ElfWorkers& workers, Topic topic, Fd located) {
  ElfFile elf(workers, std::move(topic), std::move(located));
  return elf.ask(ask::Summary()).transform([&](ElfSummary summary) {
    elf.topic_.original = summary.version;
    elf.summary_ = std::move(summary);
    return std::move(elf);
  });
}

bool ElfFile::overwritten() const {
  // Only what the kernel has cached, as asking a file system can hang.
  struct statx now{};
  const bool untouched = statx(fd(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE | STATX_MTIME, &now) == 0 &&
                         now.stx_size == status().size && nanoseconds_of(now.stx_mtime) == status().modified;
  return !untouched && ask(ask::Overwritten()).value_or(false);
}

bool ElfFile::unreadable() const {
  const std::scoped_lock lock(answers_->mutex);
  return answers_->unreadable;
}

template <typename What>
What::Answer ElfFile::look_up(Worker& worker, const What& what) const {
  if (answers_->unreadable) return {};
  auto answer = ask(worker, what);
  answers_->unreadable = !answer;
  return answer ? std::move(*answer) : typename What::Answer();
}

const ElfSummary& ElfFile::solitary_summary() const {
  if (!answers_->summary) answers_->summary = look_up(workers_->solitary, ask::Summary());
  return *answers_->summary;
}

std::optional<ElfFile::Symbol> ElfFile::find(const ask::Symbol& wanted) const {
  if ((wanted.exported_only || !summary_.has_symbol_table) && !summary_.may_export(wanted.name)) return std::nullopt;
  const std::scoped_lock lock(answers_->mutex);
  const auto [known, is_new] = answers_->symbols.try_emplace({wanted.name, wanted.exported_only});
  // Most files have nothing that is sought, and never need a parser of their own.
  if (is_new && (answers_->summary || look_up(workers_->shared, wanted))) {
    solitary_summary();
    known->second = look_up(workers_->solitary, wanted);
  }
  return answers_->unreadable ? std::nullopt : known->second;
}

const Elf64_Phdr* ElfFile::segment_holding(uint64_t address) const {
  const std::scoped_lock lock(answers_->mutex);
  return solitary_summary().segment_holding(address);
}

std::optional<uint64_t> ElfFile::file_offset(uint64_t address) const {
  const std::scoped_lock lock(answers_->mutex);
  return solitary_summary().file_offset(address);
}

std::span<const std::byte> ElfFile::kept_bytes(Worker& worker, uint64_t offset, size_t size) const {
  constexpr size_t kMostAtOnce = 16 << 20;
  size = std::min(size, kMostAtOnce);
  // Code is followed a few instructions at a time, so small ranges are cut from overlapping blocks.
  constexpr size_t kBlock = 8 << 10;
  if (size <= kBlock) {
    const auto block = kept_bytes(worker, offset - offset % kBlock, 2 * kBlock);
    const auto rest = block.subspan(std::min(offset % kBlock, block.size()));
    return rest.first(std::min(size, rest.size()));
  }
  const auto [entry, is_new] = answers_->bytes.try_emplace({&worker, offset, size});
  std::vector<std::byte>& bytes = entry->second;
  for (bool more = is_new; more && bytes.size() < size;) {
    const auto piece =
        look_up(worker, ask::Bytes{offset + bytes.size(), std::min(size - bytes.size(), ask::Bytes::kMost)});
    bytes.append_range(piece);
    more = piece.size() == ask::Bytes::kMost;
  }
  return bytes;
}

std::span<const std::byte> ElfFile::kept_code(Worker& worker, const ElfSummary& summary, uint64_t address,
                                              size_t size) const {
  const auto offset = summary.file_offset(address);
  if (!offset) return {};
  const Elf64_Phdr& holder = *summary.segment_holding(address);
  return kept_bytes(worker, *offset, std::min(size, holder.p_filesz - (address - holder.p_vaddr)));
}

std::span<const std::byte> ElfFile::bytes_at(uint64_t address, size_t size) const {
  const std::scoped_lock lock(answers_->mutex);
  return kept_code(workers_->solitary, solitary_summary(), address, size);
}

std::span<const std::byte> ElfFile::glance_at(uint64_t address, size_t size) const {
  const std::scoped_lock lock(answers_->mutex);
  return kept_code(workers_->shared, summary_, address, size);
}

size_t ElfFile::read(uint64_t offset, std::span<std::byte> into) const {
  const std::scoped_lock lock(answers_->mutex);
  const auto bytes = kept_bytes(workers_->solitary, offset, into.size());
  std::ranges::copy(bytes, into.begin());
  return bytes.size();
}

}  // namespace leakd
