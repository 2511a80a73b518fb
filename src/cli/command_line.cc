#include "cli/command_line.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/completion.h"
#include "cli/flags.h"
#include "cli/manual.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "schema/job_rules.h"

namespace berth::cli {
namespace {

using Words = std::vector<std::string>;

constexpr int kExitFailed = 1;
constexpr int kExitMisuse = 2;

// What Slurm, kubectl and Docker call a verb.
constexpr std::array<std::pair<std::string_view, std::string_view>, 23> kHabits = {{
    {"srun", "run"},
    {"sbatch", "submit"},
    {"apply", "submit"},
    {"squeue", "ls"},
    {"list", "ls"},
    {"ps", "ls"},
    {"jobs", "ls"},
    {"get", "ls"},
    {"status", "ls"},
    {"describe", "show"},
    {"scancel", "cancel"},
    {"kill", "cancel"},
    {"stop", "cancel"},
    {"delete", "cancel"},
    {"retry", "requeue"},
    {"restart", "requeue"},
    {"ssh", "exec"},
    {"shell", "exec"},
    {"drain", "nodes drain"},
    {"cordon", "nodes drain"},
    {"uncordon", "nodes resume"},
    {"sinfo", "nodes"},
    {"sacct", "usage"},
}};

// Otherwise a socket could take the number of a closed stream, and be written to as output.
void FillStandardDescriptors() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

std::string Overview(const std::vector<Verb>& verbs, std::string_view prefix = "") {
  Table table;
  for (const Verb& verb : verbs) {
    if (verb.name.starts_with(prefix)) table.Add({"  " + verb.name, verb.summary});
  }
  if (!prefix.empty()) return "Verbs:\n" + table.Text();
  return fmt::format(
      "Berth is a batch scheduler for GPU clusters.\n\n"
      "Usage: berth [--state FOLDER | --server ADDRESS] VERB [FLAGS]\n\nVerbs:\n{}\n"
      "Try these, which need no set-up:\n"
      "  berth demo\n"
      "  berth run -r 4 --cpu 0.25 -- sh -c 'echo rank $RANK of $WORLD_SIZE'\n\n"
      "`berth VERB --help` has flags and examples, and `berth --version` the version.\n",
      table.Text());
}

// The place of the first word that is not --state, --server or the value of one.
size_t SkipServerFlags(const Words& words) {
  size_t index = 0;
  while (index < words.size()) {
    const std::string name = words[index].substr(0, words[index].find('='));
    if (name != "--state" && name != "--server") return index;
    index += name == words[index] ? 2 : 1;
  }
  return words.size();
}

Error UnknownVerb(const std::vector<Verb>& verbs, const std::string& name,
                  const std::string& next) {
  Words names;
  Words second_words;
  for (const Verb& verb : verbs) {
    names.emplace_back(Split(verb.name, ' ')[0]);
    if (verb.name.starts_with(name + " "))
      second_words.push_back(verb.name.substr(name.size() + 1));
  }
  if (!second_words.empty()) {
    return Misuse("{} is followed by {}{}", name, Enumerate(second_words, "or"),
                  next.empty() ? "" : fmt::format(", not \"{}\"", next))
        .error();
  }
  if (name.starts_with('-')) {
    return Misuse("the verb comes before {}: see `berth --help`", name).error();
  }
  std::optional<std::string> meant = Nearest(name, names);
  for (const auto& [habit, verb] : kHabits) {
    if (habit == name) meant = verb;
  }
  return Misuse("there is no verb \"{}\": {}", name,
                meant ? fmt::format("did you mean {}?", *meant) : "see `berth --help`")
      .error();
}

// Takes the verb's one or two words out of `words`. Null if it only printed help. For berthd, flags
// from before the verb move to the end.
Result<const Verb*> TakeVerb(const std::vector<Verb>& verbs, Words& words) {
  const auto first = words.begin() + static_cast<ptrdiff_t>(SkipServerFlags(words));
  if (first == words.end()) return Misuse("a verb is missing: see `berth --help`");
  const std::string name = std::move(*first);
  words.erase(first);
  const auto second = words.begin() + static_cast<ptrdiff_t>(SkipServerFlags(words));
  const std::string next = second == words.end() ? "" : *second;
  if (const auto verb = std::ranges::find(verbs, name + " " + next, &Verb::name);
      verb != verbs.end()) {
    words.erase(second);
    return &*verb;
  }
  const bool is_group = std::ranges::any_of(
      verbs, [&](const Verb& verb) { return verb.name.starts_with(name + " "); });
  if (const auto verb = std::ranges::find(verbs, name, &Verb::name);
      verb != verbs.end() && (!is_group || next.empty() || next.starts_with('-'))) {
    if (verb->act == nullptr) std::rotate(words.begin(), second, words.end());
    return &*verb;
  }
  if (!is_group || (next != "--help" && next != "-h")) {
    return std::unexpected(UnknownVerb(verbs, name, next));
  }
  BERTH_TRY(Print(Overview(verbs, name)));
  return nullptr;
}

Result<int> BecomeBerthd(const Verb& verb, Words words) {
  BERTH_ASSIGN(const std::string berthd, SiblingProgram("berthd"));
  Words command = {berthd};
  for (const std::string_view name : Split(verb.name, ' ')) command.emplace_back(name);
  words.insert(words.begin(), command.begin(), command.end());
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  execv(berthd.c_str(), argv.data());
  return SystemError("run " + berthd);
}

Result<int> Perform(const Verb& verb, Words words) {
  if (verb.act == nullptr) return BecomeBerthd(verb, std::move(words));
  BERTH_ASSIGN(const Invocation invocation, ParseFlags(verb, words));
  return invocation.Has("help") ? Print(Help(verb)) : verb.act(invocation);
}

Result<int> PrintManual(const std::vector<Verb>& verbs) {
  BERTH_ASSIGN(const std::string roff, Manual(verbs));
  return Print(roff);
}

int Finish(const Result<int>& outcome, int failure_code) {
  if (outcome) return *outcome;
  const Error& error = outcome.error();
  const bool misuse = error.field == kMisuseField;
  // Outside jobs, a request's fields are named like the flags that fill them.
  const bool names_flag = !misuse && !error.field.empty() && error.field != "id";
  Remark(names_flag ? fmt::format("--{}: {}", Split(error.field, '[')[0], error.message)
                    : error.message);
  return misuse ? kExitMisuse : failure_code;
}

}  // namespace

int Main(Words words) {
  FillStandardDescriptors();
  const std::vector<Verb> verbs = AllVerbs();
  if (words.empty()) {
    std::ignore = WriteAll(STDERR_FILENO, Overview(verbs));
    return kExitMisuse;
  }
  if (words[0] == "--version" || words[0] == "version") {
    return Finish(Print(fmt::format("berth {}\n", kVersion)), kExitFailed);
  }
  if (words[0] == "--manual") return Finish(PrintManual(verbs), kExitFailed);
  if (words[0] == "--complete") {
    return Finish(Print(Completions(verbs, {words.begin() + 1, words.end()})), kExitFailed);
  }
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    if (words.size() == 1) return Finish(Print(Overview(verbs)), kExitFailed);
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  const Result<const Verb*> verb = TakeVerb(verbs, words);
  if (!verb) return Finish(std::unexpected(verb.error()), kExitFailed);
  if (*verb == nullptr) return 0;
  return Finish(Perform(**verb, std::move(words)),
                (*verb)->passes_exit_code ? schema::kExitBerthFailed : kExitFailed);
}

}  // namespace berth::cli
