#include "daemon/stacks/modules.h"

#include <sys/mman.h>

#include <algorithm>

namespace leakd {
namespace {

constexpr std::string_view kVdso = "[vdso]";

std::string path_of(const Mapping& mapping) {
  constexpr std::string_view kDeleted = " (deleted)";
  return mapping.path.substr(0, mapping.path.size() - (mapping.path.ends_with(kDeleted) ? kDeleted.size() : 0));
}

// JITs map such files, which are not expected to be ELF.
bool is_scratch_memory(std::string_view path) {
  return path.starts_with("/memfd:") || path.starts_with("/dev/") || path.starts_with("/SYSV");
}

// The kernel's library has no file, but its mapping is a whole ELF image.
Result<Fd> copy_vdso(const Target& target, const Mapping& mapping) {
  std::vector<std::byte> image(mapping.end - mapping.start);
  if (target.read(mapping.start, image) != image.size()) return fail(Failure::kNotFound, "it is gone");
  Fd copy(memfd_create("vdso", MFD_CLOEXEC));
  if (!copy || write(copy.get(), image.data(), image.size()) != std::ssize(image)) return fail_errno("copying it");
  return copy;
}

std::optional<uint64_t> bias_of(const ElfFile& elf, const Mapping& mapping) {
  // Segments can share a page of the file, so only the executable ones are candidates.
  for (const auto& segment : elf.segments()) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
        mapping.offset < segment.p_offset + segment.p_filesz &&
        segment.p_offset < mapping.offset + (mapping.end - mapping.start)) {
      return mapping.start - mapping.offset + segment.p_offset - segment.p_vaddr;
    }
  }
  return std::nullopt;
}

}  // namespace

const Layout::Range* Layout::range_of(uint64_t pc) const {
  const auto range = std::ranges::upper_bound(ranges_, pc, {}, &Range::end);
  return range != ranges_.end() && range->holds(pc) ? &*range : nullptr;
}

std::optional<CodeAddress> Layout::locate(uint64_t pc) const {
  const Range* range = range_of(pc);
  return range != nullptr ? std::optional(range->code_at(pc)) : std::nullopt;
}

std::vector<Layout::Loaded> Layout::loaded() const {
  std::vector<Loaded> loaded;
  for (const auto& range : ranges_) {
    if (range.loaded.module != kNoModule && !std::ranges::contains(loaded, range.loaded))
      loaded.push_back(range.loaded);
  }
  return loaded;
}

Layout Layout::common(const Layout& first, const Layout& second) {
  std::vector<Range> shared;
  auto left = first.ranges_.begin();
  auto right = second.ranges_.begin();
  while (left != first.ranges_.end() && right != second.ranges_.end()) {
    const Range overlap{std::max(left->start, right->start), std::min(left->end, right->end), left->loaded};
    if (overlap.start < overlap.end && left->loaded == right->loaded) shared.push_back(overlap);
    ++(left->end < right->end ? left : right);
  }
  return Layout(std::move(shared));
}

ModuleTable::ModuleTable(WorkerOptions options) : options_(std::move(options)) {
  options_.note = [this](std::string sentence) { add_problem(std::move(sentence)); };
}

Result<ElfFile> ModuleTable::open_elf(const std::string& path, Result<Fd> located) const {
  if (!located) return std::unexpected(located.error());
  return ElfFile::open(*workers_, {path, files_opened_++}, std::move(*located));
}

Result<ElfFile> ModuleTable::open_program(const Target& target) const {
  return open_elf("the job's program", open_file("exe", O_PATH, target.proc_directory()));
}

Layout ModuleTable::scan(const Target& target) {
  if (!workers_) workers_ = std::make_unique<ElfWorkers>(User::of(target), options_);
  std::vector<Layout::Range> ranges;
  for (const auto& mapping : target.mappings().value_or({})) {
    // A return address in [uprobes] stands in for one that only the kernel knows.
    if (!mapping.executable || mapping.path == "[uprobes]") continue;
    // The list is read in pieces, which can overlap if the job maps something meanwhile.
    if (!ranges.empty() && mapping.start < ranges.back().end) continue;
    const uint32_t id = identify(target, mapping);
    const auto bias = id == kNoModule ? std::nullopt : bias_of(at(id).elf, mapping);
    ranges.push_back({mapping.start, mapping.end, {bias ? id : kNoModule, bias.value_or(0)}});
  }
  return Layout(std::move(ranges));
}

uint32_t ModuleTable::identify(const Target& target, const Mapping& mapping) {
  if (mapping.inode == 0 && mapping.path != kVdso) return kNoModule;
  const std::string path = path_of(mapping);
  const std::tuple key(mapping.device, mapping.inode, path);
  const auto known = by_mapping_.find(key);
  if (known != by_mapping_.end() && (known->second == kNoModule || !at(known->second).elf.overwritten())) {
    return known->second;
  }
  const auto id = load(target, mapping, path);
  if (id) return by_mapping_[key] = *id;
  // It was unmapped a moment ago, and may be back by the next scan.
  if (id.error().kind == Failure::kNotFound) return kNoModule;
  const bool given_up = id.error().kind == Failure::kBusy;  // which has been noted
  if (!given_up && !is_scratch_memory(path)) {
    add_problem(std::format("Stacks may be cut short at {}, which cannot be read: {}.", path, id.error().message));
  }
  if (given_up || id.error().kind == Failure::kInvalid) by_mapping_[key] = kNoModule;
  return kNoModule;
}

Result<uint32_t> ModuleTable::load(const Target& target, const Mapping& mapping, const std::string& path) {
  auto elf = open_elf(path, path == kVdso ? copy_vdso(target, mapping) : target.locate_mapped(mapping));
  if (!elf) return std::unexpected(elf.error());
  if (!elf->is_x86_64()) return fail(Failure::kInvalid, "it is not 64-bit x86 code");
  const std::pair file(elf->status().device, elf->status().inode);
  if (const auto known = by_file_.find(file); known != by_file_.end() && !at(known->second).elf.overwritten()) {
    return known->second;
  }
  if (elf->sections_damaged()) {
    add_problem(std::format("Frames in {} may lack names and lines: its ELF section headers are damaged.", path));
  }
  const std::scoped_lock lock(mutex_);
  modules_.emplace_back(path, std::move(*elf));
  return by_file_[file] = modules_.size() - 1;
}

const Module& ModuleTable::at(uint32_t id) const {
  const std::scoped_lock lock(mutex_);
  return modules_.at(id);
}

uint32_t ModuleTable::size() const {
  const std::scoped_lock lock(mutex_);
  return modules_.size();
}

std::vector<std::string> ModuleTable::problems() const {
  const std::scoped_lock lock(mutex_);
  return problems_;
}

void ModuleTable::add_problem(std::string sentence) const {
  constexpr size_t kMostProblems = 64;
  const std::scoped_lock lock(mutex_);
  if (problems_.size() < kMostProblems && !std::ranges::contains(problems_, sentence))
    problems_.push_back(std::move(sentence));
}

}  // namespace leakd
