#include "cli/verb_reference.h"

#include <utility>

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/flags.h"

namespace berth::cli {
namespace {

// Where CLI11 begins an entry's text: on the same line if there is room, else on the next.
constexpr size_t kHelpColumn = 30;

struct HelpEntry {
  std::vector<std::string_view> words;
  std::string text;
};

// Takes the entry that `lines` begins with.
HelpEntry TakeHelpEntry(std::span<const std::string_view>& lines) {
  const bool wraps = lines.size() > 1 && lines[1].find_first_not_of(' ') == kHelpColumn;
  const std::string_view line = lines[0];
  const size_t split = wraps ? line.size() : std::min(kHelpColumn, line.size());
  HelpEntry entry{Split(Trim(line.substr(0, split)), ' '),
                  std::string(Trim(wraps ? lines[1] : line.substr(split)))};
  lines = lines.subspan(wraps ? 2 : 1);
  if (std::erase(entry.words, "REQUIRED") > 0) entry.text += " (required)";
  return entry;
}

VerbReference ReadHelp(const Verb& verb, std::string_view help) {
  VerbReference reference;
  const std::vector<std::string_view> all = Split(help, '\n');
  std::string_view section;
  // The first line is the summary.
  for (auto lines = std::span(all).subspan(1); !lines.empty();) {
    const std::string_view line = lines[0];
    if (!section.empty() && line.starts_with("  ")) {
      const HelpEntry entry = TakeHelpEntry(lines);
      const std::string name(entry.words[0]);
      if (section == "Subcommands:") {
        reference.inner_verbs.push_back({verb.name + " " + name, entry.text});
      } else if (section == "Positionals:") {
        reference.notes += fmt::format("{}: {}\n\n", name, entry.text);
      } else {
        reference.flags.push_back(
            {name, entry.words.size() > 1 ? std::string(entry.words[1]) : "", entry.text});
      }
      continue;
    }
    lines = lines.subspan(1);
    const bool is_heading = line == "Options:" || line == "Positionals:" || line == "Subcommands:";
    section = is_heading ? line : "";
    if (line.starts_with("Usage: ")) {
      reference.usage = "[FLAGS]" + std::string(line.substr(line.find(']') + 1));
    } else if (!is_heading && (!line.empty() || !reference.notes.ends_with("\n\n"))) {
      reference.notes += fmt::format("{}\n", line);
    }
  }
  reference.notes = std::string(Trim(reference.notes));
  return reference;
}

}  // namespace

Result<VerbReference> ReferenceOf(const Verb& verb) {
  if (verb.act != nullptr) {
    VerbReference reference{std::string(Trim("[FLAGS] " + verb.operand)), FlagsOf(verb),
                            "Examples:"};
    for (const std::string& example : verb.examples) {
      reference.notes += fmt::format("\n  berth {} {}", verb.name, example);
    }
    return reference;
  }
  BERTH_ASSIGN(std::string berthd, SiblingProgram("berthd"));
  ProcessSpec command{.argv = {std::move(berthd)}};
  for (const std::string_view word : Split(verb.name, ' ')) command.argv.emplace_back(word);
  command.argv.emplace_back("--help");
  BERTH_ASSIGN(const ProcessOutput help, RunProcess(std::move(command), std::chrono::minutes(1)));
  if (help.exit_code != 0) {
    return Fail(ErrorCode::kInternal, "berthd has no help on {}: {}", verb.name, Trim(help.err));
  }
  return ReadHelp(verb, help.out);
}

}  // namespace berth::cli
