#include "daemon/stacks/worker/debug_info.h"

#include <dwarf.h>

#include <filesystem>
#include <ranges>

#include "daemon/stacks/worker/function_name.h"

namespace leakd {
namespace {

// Bounds the recursion that a corrupt file can cause.
constexpr size_t kDeepestNesting = 256;

Result<SectionCopy> copy_dwarf(const ElfReader& elf, Supplier& supplier) {
  std::vector<ElfReader::Section> sections;
  for (const auto* name : {"info", "abbrev", "line", "line_str", "str", "str_offsets", "addr", "ranges", "rnglists"}) {
    if (const auto* section = debug_section(elf, name)) sections.push_back(*section);
  }
  return SectionCopy::make(elf, sections, supplier);
}

// Stops when `visit` returns false.
void each_child(Dwarf_Die parent, auto visit) {
  Dwarf_Die child;
  if (dwarf_child(&parent, &child) != 0) return;
  while (visit(child) && dwarf_siblingof(&child, &child) == 0) {
  }
}

void each_range(Dwarf_Die die, auto visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) visit(start, end);
}

// Linkers move the code that they drop to address 0 or 1.
bool is_discarded(uint64_t start) { return start <= 1; }

std::string text_of(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text != nullptr ? text : "";
}

std::optional<uint64_t> number_of(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &number) != 0) return std::nullopt;
  return number;
}

std::string absolute_path(Dwarf_Die unit, const char* file) {
  if (file == nullptr) return {};
  // Distributions record a relative folder, which libdw has put in front already.
  const std::filesystem::path folder = text_of(unit, DW_AT_comp_dir);
  return (folder.is_absolute() ? folder / file : file).lexically_normal();
}

std::string file_of_call(Dwarf_Die unit, Dwarf_Die call) {
  Dwarf_Files* files = nullptr;
  Dwarf_Half version = 0;
  const auto index = number_of(call, DW_AT_call_file);
  dwarf_cu_info(unit.cu, &version, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  // Before DWARF 5, file 0 means that there is none.
  if (!index || (*index == 0 && version < 5) || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return {};
  return absolute_path(unit, dwarf_filesrc(files, *index, nullptr, nullptr));
}

// The function, then each call inlined into the one before, down to the address.
std::vector<Dwarf_Die> calls_at(Dwarf_Die function, uint64_t address) {
  std::vector<Dwarf_Die> calls{function};
  std::optional<Dwarf_Die> scope = function;
  for (size_t depth = 0; scope && depth < kDeepestNesting; ++depth) {
    each_child(*std::exchange(scope, std::nullopt), [&](Dwarf_Die child) {
      const int tag = dwarf_tag(&child);
      if (tag == DW_TAG_subprogram || dwarf_haspc(&child, address) != 1) return true;
      if (tag == DW_TAG_inlined_subroutine) calls.push_back(child);
      scope = child;
      return false;
    });
  }
  return calls;
}

Dwarf_Die declaration_of(Dwarf_Die die) {
  for (size_t depth = 0; depth < kDeepestNesting; ++depth) {
    Dwarf_Attribute link;
    Dwarf_Die linked;
    if (dwarf_attr(&die, DW_AT_abstract_origin, &link) == nullptr &&
        dwarf_attr(&die, DW_AT_specification, &link) == nullptr) {
      break;
    }
    if (dwarf_formref_die(&link, &linked) == nullptr) break;
    die = linked;
  }
  return die;
}

// Outermost first. Entries point only to their children, which follow them in the file.
std::vector<Dwarf_Die> ancestors_of(Dwarf_Die die) {
  std::vector<Dwarf_Die> ancestors;
  Dwarf_Die scope;
  if (dwarf_diecu(&die, &scope, nullptr, nullptr) == nullptr) return {};
  while (ancestors.size() < kDeepestNesting) {
    std::optional<Dwarf_Die> holder;
    each_child(scope, [&](Dwarf_Die child) {
      if (child.addr <= die.addr) holder = child;
      return child.addr < die.addr;
    });
    if (!holder) break;
    if (holder->addr == die.addr) return ancestors;
    ancestors.push_back(scope = *holder);
  }
  return {};
}

// Compilers record no mangled name for a function that other files cannot see.
std::string qualified_name(Dwarf_Die function, size_t depth = 0) {
  std::string name = text_of(function, DW_AT_name);
  if (name.empty() || depth > 8) return name;
  for (Dwarf_Die& scope : ancestors_of(declaration_of(function)) | std::views::reverse) {
    const int tag = dwarf_tag(&scope);
    if (tag == DW_TAG_lexical_block) continue;
    if (tag == DW_TAG_subprogram) return std::format("{}::{}", qualified_name(scope, depth + 1), name);
    std::string part = text_of(scope, DW_AT_name);
    if (part.empty() && tag == DW_TAG_namespace) part = "(anonymous namespace)";
    if (part.empty()) part = name.starts_with("operator()") ? "{lambda}" : "{unnamed type}";
    name = std::format("{}::{}", part, name);
  }
  return name;
}

}  // namespace

Result<std::unique_ptr<DebugInfo>> DebugInfo::open(const ElfReader& elf, const ElfReader* shared, Supplier& supplier) {
  auto own = copy_dwarf(elf, supplier);
  if (!own) return std::unexpected(own.error());
  auto info = std::make_unique<DebugInfo>();
  Dwarf* dwarf = info->own_.emplace(std::move(*own)).dwarf();
  if (dwarf == nullptr) return fail(Failure::kInvalid, "its debug information is damaged");
  if (shared != nullptr) {
    if (auto copy = copy_dwarf(*shared, supplier)) dwarf_setalt(dwarf, info->shared_.emplace(std::move(*copy)).dwarf());
  }
  // Not .debug_aranges, which clang leaves out. Asking for no split units keeps libdw from opening .dwo files.
  Dwarf_CU* unit = nullptr;
  Dwarf_Die die;
  uint8_t type = 0;
  std::vector<Dwarf_Die> units;
  while (dwarf_get_units(dwarf, unit, &unit, nullptr, &type, &die, nullptr) == 0) {
    if (type == DW_UT_compile || type == DW_UT_skeleton) units.push_back(die);
  }
  // Every unit that holds a copy of an inline function may claim it. The linker kept the first one's.
  for (const Dwarf_Die& claimant : units | std::views::reverse) {
    each_range(claimant, [&](uint64_t start, uint64_t end) {
      if (!is_discarded(start)) info->units_.add(start, end, claimant);
    });
  }
  info->units_.seal();
  if (info->units_.size() == 0) return fail(Failure::kInvalid, "its debug information is damaged or covers no code");
  return info;
}

const DebugInfo::Unit& DebugInfo::index(Dwarf_Die* unit) {
  const auto [entry, added] = indexed_.try_emplace(unit->addr);
  Unit& found = entry->second;
  if (!added) return found;
  // Functions can be anywhere: a lambda's is inside its class, which is inside another function.
  const auto search = [&found](this const auto& self, Dwarf_Die scope, size_t depth) -> void {
    each_child(scope, [&](Dwarf_Die child) {
      const int tag = dwarf_tag(&child);
      if (tag == DW_TAG_subprogram) {
        each_range(child, [&](uint64_t start, uint64_t end) {
          if (is_discarded(start)) {
            found.discarded_end = std::max(found.discarded_end, end);
          } else {
            found.functions.add(start, end, child);
          }
        });
      }
      if (tag != DW_TAG_inlined_subroutine && depth < kDeepestNesting) self(child, depth + 1);
      return true;
    });
  };
  search(*unit, 0);
  found.functions.seal();
  return found;
}

const std::string& DebugInfo::name_of(Dwarf_Die function) {
  const auto [entry, added] = names_.try_emplace(declaration_of(function).addr);
  if (added) {
    std::string symbol = text_of(function, DW_AT_linkage_name);
    if (symbol.empty()) symbol = text_of(function, DW_AT_MIPS_linkage_name);
    entry->second = symbol.starts_with("_Z") ? function_name(symbol) : qualified_name(function);
  }
  return entry->second;
}

std::vector<ask::Calls::Call> DebugInfo::frames_at(uint64_t address) {
  const Dwarf_Die* covering = units_.find(address);
  if (covering == nullptr) return {};
  Dwarf_Die unit = *covering;
  const Unit& indexed = index(&unit);

  ask::Calls::Call frame;
  int line = 0;
  Dwarf_Line* row = address >= indexed.discarded_end ? dwarf_getsrc_die(&unit, address) : nullptr;
  if (row != nullptr && dwarf_lineno(row, &line) == 0) {
    frame.file = absolute_path(unit, dwarf_linesrc(row, nullptr, nullptr));
    frame.line = std::max(line, 0);
  }
  const Dwarf_Die* function = indexed.functions.find(address);
  if (function == nullptr) return {frame};

  // An inlined call records the line that made it, which is the line of the next frame out.
  std::vector<ask::Calls::Call> frames;
  for (Dwarf_Die& call : calls_at(*function, address) | std::views::reverse) {
    frame.function = name_of(call);
    frame.inlined = dwarf_tag(&call) == DW_TAG_inlined_subroutine;
    if (frame.file.empty()) frame.line = 0;
    frames.push_back(frame);
    frame.file = file_of_call(unit, call);
    frame.line = number_of(call, DW_AT_call_line).value_or(0);
  }
  return frames;
}

}  // namespace leakd
