#pragma once

#include <map>
#include <optional>
#include <string>

#include "daemon/sandbox/channel.h"
#include "daemon/stacks/questions.h"
#include "daemon/stacks/worker/frame_tables.h"
#include "daemon/stacks/worker/module_names.h"

namespace leakd {

// Answers the daemon's questions about one job's files, and remembers what it has read.
class FileParser {
 public:
  explicit FileParser(Supplier& supplier) : supplier_(supplier) {}

  // An encoded Result of the question's Answer.
  std::string answer(const Question& question, const Fd& located);

 private:
  struct MappedFile {
    std::string path;
    ElfReader elf;
    std::optional<FrameTables> rules;
    std::optional<ModuleNames> names;
  };

  Result<MappedFile*> mapped_file(const Topic& topic, const Fd& located);

  static ElfSummary find(MappedFile& file, const ask::Summary& what);
  static bool find(MappedFile& file, const ask::Overwritten& what);
  static ask::Symbol::Answer find(MappedFile& file, const ask::Symbol& what);
  static ask::Bytes::Answer find(MappedFile& file, const ask::Bytes& what);
  ask::Rules::Answer find(MappedFile& file, const ask::Rules& what);
  ask::Names::Answer find(MappedFile& file, const ask::Names& what);
  bool find(MappedFile& file, const ask::HasDebugInfo& what);

  Supplier& supplier_;
  std::map<uint32_t, MappedFile> files_;
};

// Until the daemon hangs up, or has asked nothing for a while. Its first message is the channel to the opener.
void serve_as_parser(const Channel& daemon);

}  // namespace leakd
