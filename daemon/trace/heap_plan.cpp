#include "daemon/trace/heap_plan.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "common/path.h"
#include "daemon/trace/control_flow.h"
#include "daemon/trace/heap_table.h"
#include "daemon/trace/sampler_library.h"

namespace leakd {
namespace {

constexpr uint64_t kCodeWindow = 8192;
// The symbol tables of the frameworks' huge libraries would take half a second to search.
constexpr uint64_t kLargestSearchedLibrary = 100 << 20;
constexpr uint16_t kFineBins = 6;

// How the symbols of one allocator are found in one file.
struct Naming {
  std::string_view prefix;
  bool hidden = false;  // they are not all exported, which makes each search slow
};

// The probes of one file.
class FilePlanner {
 public:
  FilePlanner(ProbePlan& plan, AllocatorCode& code, const ModuleTable& modules, uint32_t module)
      : plan_(plan), code_(code), modules_(modules), id_(module), module_(modules.at(module)), file_(module_.elf) {}

  void add_own(const OwnAllocator& allocator) {
    if (!allocator.may_be_in(module_.path)) return;
    const auto is_here = [&](const AllocatorFunction& function) {
      return find({.hidden = true}, function.symbol).has_value();
    };
    FunctionTable table{.may_throw = allocator.allocate, .free = allocator.free};
    table.may_throw.append_range(allocator.resize);
    if (allocator.library.empty() && std::ranges::none_of(table.may_throw, is_here)) return;
    // Blocks that a missing function frees would seem to leak.
    for (const auto* functions : {&table.may_throw, &table.free}) {
      if (const auto missing = std::ranges::find_if_not(*functions, is_here); missing != functions->end()) {
        return modules_.add_problem(
            std::format("{} has no function {}, so its [[allocator]] is not followed; check the name with `nm`.",
                        module_.path, missing->symbol));
      }
    }
    add_table(table, {.hidden = true}, kFineBins, true);
    code_.add_allocator(table.may_throw.front().symbol, true);
  }

  void add_known() {
    for (const HeapAllocator& allocator : heap_allocators()) {
      if (const auto naming = recognise(allocator)) add_allocator(allocator, *naming);
    }
    const auto its_malloc = find({}, "malloc");
    if (!its_malloc || entries_.contains(its_malloc->address) || file_.find_exported(kLoader)) return;
    if (file_.has_interpreter()) return add_allocator(nameless_allocator(), {});
    modules_.add_problem(
        std::format("{} has its own malloc. Blocks that it does not take from another are not seen; to see them, add "
                    "it to leakd's settings as an [[allocator]].",
                    module_.path));
  }

  void place() {
    const CodeReader read = [this](uint64_t address) { return code_at(address); };
    const std::set<uint64_t> starts(std::from_range, entries_ | std::views::keys);
    std::vector<AddressRange> functions;
    std::vector<AddressRange> throwing = continuations_;
    std::set<uint64_t> with_return_probe;
    std::set<uint64_t> sites;
    bool stores_result = false;
    for (const auto& [address, entry] : entries_) {
      if (entry.may_be_skipped && only_forwards(read, address, starts)) continue;
      sites.insert(plan_function(plan_, file_, entry.function, entry.spec));
      functions.push_back(range_of(entry.function));
      if (takes_return_probe(entry.spec)) with_return_probe.insert(address);
      if ((entry.spec.flags & PROBE_NO_RETURN) == 0) continue;
      throwing.push_back(functions.back());
      stores_result |= entry.spec.result_argument != 0;
    }
    for (const auto& [address, exit] : ControlFlow(read, throwing, with_return_probe).exits(sites, stores_result)) {
      if (const auto offset = file_.file_offset(address)) {
        plan_[file_.fd()].emplace(*offset, std::bit_cast<probe_spec>(exit));
      }
    }
    if (is_dedicated_) return add_whole_file();
    for (const AddressRange& range : ControlFlow(read, functions).code()) code_.add_code(id_, range);
  }

 private:
  struct Entry {
    ElfFile::Symbol function;
    probe_spec spec;
    bool may_be_skipped;  // if it only jumps on to another function, that one's probe sees as much
  };

  static AddressRange range_of(ElfFile::Symbol symbol) { return {symbol.address, symbol.address + symbol.size}; }

  bool is_code(uint64_t address) const {
    const auto* segment = file_.segment_holding(address);
    return segment != nullptr && (segment->p_flags & PF_X) != 0;
  }

  // From a few overlapping windows, as the file keeps each range that it is asked for.
  std::span<const std::byte> code_at(uint64_t address) const {
    if (!is_code(address)) return {};
    const uint64_t start = std::max(file_.segment_holding(address)->p_vaddr, address - address % (kCodeWindow / 2));
    const auto window = file_.bytes_at(start, kCodeWindow);
    return window.subspan(std::min(address - start, window.size()));
  }

  // A probe in a variable would change its value.
  std::optional<ElfFile::Symbol> find(Naming naming, std::string_view symbol) const {
    const std::string name = std::format("{}{}", naming.prefix, symbol);
    const auto found = naming.hidden ? file_.find_symbol(name) : file_.find_exported(name);
    return found && is_code(found->address) ? found : std::nullopt;
  }

  bool may_hide(const HeapAllocator& allocator) const {
    const bool is_static_program = modules_.size() <= 2;  // with the vDSO
    if (is_static_program || allocator.is_c_library) return is_static_program;
    return file_.has_interpreter() || std::ranges::all_of(file_.segments(), [](const Elf64_Phdr& segment) {
             return segment.p_offset + segment.p_filesz <= kLargestSearchedLibrary;
           });
  }

  std::optional<Naming> recognise(const HeapAllocator& allocator) const {
    if (!allocator.unless.empty() && file_.find_exported(allocator.unless)) return std::nullopt;
    for (const std::string_view prefix : allocator.prefixes) {
      if (find({prefix}, allocator.marker)) return Naming{prefix};
      if (may_hide(allocator) && file_.find_symbol(std::format("{}{}", prefix, allocator.hidden_marker)))
        return Naming{prefix, true};
    }
    return std::nullopt;
  }

  void add_allocator(const HeapAllocator& allocator, Naming naming) {
    add_table(allocator.functions, naming, allocator.bin_precision);
    // If it does not replace malloc, any operators in its file are the C++ runtime's, which call another's.
    const auto its_malloc = find(naming, "malloc");
    if (its_malloc && (!naming.prefix.empty() || !std::exchange(malloc_is_owned_, true))) {
      add_table(c_functions(), naming, allocator.bin_precision);
      if (!allocator.bin_precision) entries_.at(its_malloc->address).spec.flags |= PROBE_LEAF;
      if (!allocator.is_c_library && naming.prefix.empty()) add_table(cpp_operators(), naming, allocator.bin_precision);
    }
    for (const std::string_view symbol : allocator.continuations) {
      if (const auto function = find(naming, symbol)) continuations_.push_back(range_of(*function));
    }
    if (const auto fork = allocator.is_c_library ? find(naming, "fork") : std::nullopt) {
      plan_function(plan_, file_, *fork, {.role = ROLE_FORK});
    }
    is_dedicated_ |= !allocator.library.empty() && base_name(module_.path).starts_with(allocator.library);
    code_.add_allocator(std::string(allocator.name), allocator.bin_precision.has_value());
  }

  void add_table(const FunctionTable& table, Naming naming, std::optional<uint16_t> precision, bool own = false) {
    const auto add = [&](const AllocatorFunction& function, probe_role role, int flags) {
      const auto symbol = find(naming, function.symbol);
      if (!symbol) return;
      const probe_spec spec{.role = static_cast<uint8_t>(role),
                            .flags = static_cast<uint8_t>(flags | (precision ? PROBE_HEADERLESS : 0)),
                            .size_argument = function.size,
                            .count_argument = function.count,
                            .pointer_argument = function.block,
                            .result_argument = function.result,
                            .row = precision.value_or(0)};
      const bool tells_size = role == ROLE_FREE && function.size != 0 && precision;
      const auto [entry, is_new] = entries_.try_emplace(symbol->address, *symbol, spec, !own && !tells_size);
      // Of the names of one function, the one that promises least holds.
      entry->second.spec.flags |= flags;
      if (role == ROLE_FREE && function.size == 0) entry->second.spec.size_argument = 0;
    };
    for (const AllocatorFunction& function : table.allocate) add(function, ROLE_ALLOCATE, 0);
    for (const AllocatorFunction& function : table.may_throw) add(function, ROLE_ALLOCATE, PROBE_NO_RETURN);
    for (const AllocatorFunction& function : table.free) add(function, ROLE_FREE, 0);
  }

  // But for tcmalloc's wrappers of the system calls, which the job's own mappings pass through.
  void add_whole_file() {
    std::map<uint64_t, uint64_t> wrappers;
    for (const auto* name : {"mmap", "mmap64", "munmap", "mremap", "sbrk"}) {
      if (const auto wrapper = find({}, name)) wrappers[wrapper->address] = wrapper->size;
    }
    uint64_t from = 0;
    for (const auto [address, size] : wrappers) code_.add_code(id_, {std::exchange(from, address + size), address});
    code_.add_code(id_, {from, UINT64_MAX});
  }

  ProbePlan& plan_;
  AllocatorCode& code_;
  const ModuleTable& modules_;
  uint32_t id_;
  const Module& module_;
  const ElfFile& file_;
  std::map<uint64_t, Entry> entries_;  // by address
  std::vector<AddressRange> continuations_;
  bool malloc_is_owned_ = false;
  bool is_dedicated_ = false;
};

Error explain_no_allocator(const Target& target, const ModuleTable& modules) {
  const auto program = modules.open_program(target);
  const auto problems = modules.problems();
  std::string why = "has no allocator that leakd knows; add its own to leakd's settings as an [[allocator]]";
  if (program && !program->is_x86_64()) {
    why = "is a 32-bit program, and leakd probes only x86-64; build it for 64 bits";
  } else if (!problems.empty()) {
    why = "has no C library that leakd can read: " + problems.front();
  } else if (program && !program->has_interpreter()) {
    why = "is statically linked, with no symbols of an allocator; leave it unstripped, or link it dynamically";
  }
  return {Failure::kUnsupported, std::format("process {} {}", target.pid(), why)};
}

}  // namespace

Result<AllocatorCode> plan_heap(ProbePlan& plan, const Target& target, const ModuleTable& modules, const Layout& layout,
                                std::span<const OwnAllocator> own) {
  AllocatorCode code;
  for (const auto& loaded : layout.loaded()) {
    if (is_sampler(modules.at(loaded.module).path)) continue;  // it passes every call on
    FilePlanner planner(plan, code, modules, loaded.module);
    for (const OwnAllocator& allocator : own) planner.add_own(allocator);
    planner.add_known();
    planner.place();
    drop_if_unreadable(plan, modules.at(loaded.module).elf);
  }
  if (code.names().empty()) return std::unexpected(explain_no_allocator(target, modules));
  return code;
}

}  // namespace leakd
