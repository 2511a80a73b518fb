#include "cli/flags.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "base/text.h"
#include "cli/table.h"
#include "schema/hints.h"
#include "schema/value.h"

namespace berth::cli {
namespace {

Error UnknownFlag(const Verb& verb, std::string_view word) {
  word = word.substr(0, word.find('='));
  const std::string_view name = word.substr(std::min(word.find_first_not_of('-'), word.size()));
  std::vector<std::string> names;
  for (const Flag& flag : FlagsOf(verb)) names.push_back(flag.LongName());
  const auto meant = std::ranges::find_if(names, [name](const std::string& known) {
    return schema::SameName(known, name) || schema::SameName(known, schema::JobFieldFor(name)) ||
           (name.size() > 2 && known.starts_with(name));
  });
  const auto nearest = meant != names.end() ? *meant : Nearest(name, names);
  const std::string hint = nearest          ? fmt::format("did you mean --{}?", *nearest)
                           : name == "json" ? "did you mean -o json?"
                                            : fmt::format("see `berth {} --help`", verb.name);
  return Misuse("{} has no flag {}: {}", verb.name, word, hint).error();
}

std::unexpected<Error> MissingOperand(const Verb& verb) {
  return Misuse("{0} needs {1}, as in `berth {0} {2}`", verb.name, verb.operand, verb.examples[0]);
}

// `rest` is what CLI11 did not recognise.
Result<std::vector<std::string>> TakeOperands(const Verb& verb, std::vector<std::string> rest) {
  for (auto word = rest.begin(); word != rest.end(); ++word) {
    if (*word == "--") {
      rest.erase(word);
      break;
    }
    if (word->size() > 1 && word->starts_with('-'))
      return std::unexpected(UnknownFlag(verb, *word));
    if (verb.operands == Operands::kCommand) break;
  }
  const bool is_single = verb.operands == Operands::kOne || verb.operands == Operands::kOneAtMost;
  const size_t most = verb.operands == Operands::kNone ? 0 : is_single ? 1 : rest.size();
  if (rest.size() > most) {
    return Misuse("\"{}\" is one word too many: see `berth {} --help`", rest[most], verb.name);
  }
  if (rest.empty() && (verb.operands == Operands::kOne || verb.operands == Operands::kOneOrMore)) {
    return MissingOperand(verb);
  }
  return rest;
}

std::unexpected<Error> MissingValue(const Flag& flag) {
  return Misuse("--{} needs a value: {}", flag.LongName(), flag.value);
}

// `words` are those that hold the flags.
Result<> CheckValues(const Flag& flag, const std::vector<std::string>& values,
                     std::span<const std::string> words) {
  // After `--queue=$UNSET`, CLI11 takes the next word for the value.
  if (std::ranges::count(words, fmt::format("--{}=", flag.LongName())) > 0)
    return MissingValue(flag);
  for (const std::string& value : values) {
    if (value == "--") return MissingValue(flag);
    if (!flag.choices.empty() && std::ranges::count(flag.choices, value) == 0) {
      return Misuse("--{} is {}, not \"{}\"", flag.LongName(), Enumerate(flag.choices, "or"),
                    value);
    }
  }
  return {};
}

// The first reading finds the operand, and the second goes on past it.
Result<Invocation> ParseAroundOperand(Verb verb, std::vector<std::string> words) {
  verb.operands = Operands::kCommand;
  BERTH_ASSIGN(Invocation invocation, ParseFlags(verb, words));
  if (invocation.Has("help")) return invocation;
  if (invocation.operands.empty()) return MissingOperand(verb);
  const std::string operand = invocation.operands[0];
  words.erase(words.end() - std::ssize(invocation.operands));
  BERTH_ASSIGN(invocation, ParseFlags(verb, words));
  invocation.operands.insert(invocation.operands.begin(), operand);
  return invocation;
}

}  // namespace

std::vector<Flag> FlagsOf(const Verb& verb) {
  std::vector<Flag> flags = verb.flags;
  flags.push_back({"--state", "FOLDER", "The state folder of a server on this machine"});
  flags.push_back({"--server", "ADDRESS", "A saved server's name, or an address with BERTH_TOKEN"});
  flags.push_back({"-h,--help", "", "Print this"});
  return flags;
}

Result<Invocation> ParseFlags(const Verb& verb, const std::vector<std::string>& words) {
  if (verb.operands == Operands::kOneAndCommand) return ParseAroundOperand(verb, words);
  const std::vector<Flag> flags = FlagsOf(verb);
  CLI::App app;
  app.set_help_flag();
  app.allow_extras()->prefix_command(verb.operands == Operands::kCommand);
  for (const Flag& flag : flags) {
    if (flag.value.empty()) {
      app.add_flag(flag.names)->disable_flag_override(!flag.may_be_false);
    } else {
      app.add_option(flag.names)->type_name(flag.value)->take_all();
    }
  }
  try {
    std::vector<std::string> reversed(words.rbegin(), words.rend());
    app.parse(reversed);
  } catch (const CLI::ParseError& error) {
    const auto last = std::ranges::find_if(flags, [&words](const Flag& flag) {
      return !flag.value.empty() && std::ranges::count(Split(flag.names, ','), words.back()) > 0;
    });
    if (last != flags.end()) return MissingValue(*last);
    return Misuse("{}: see `berth {} --help`", error.what(), verb.name);
  }

  const size_t command_words = verb.operands == Operands::kCommand ? app.remaining().size() : 0;
  Invocation invocation;
  for (const Flag& flag : flags) {
    const std::vector<std::string>& values = app.get_option("--" + flag.LongName())->results();
    BERTH_TRY(CheckValues(flag, values, std::span(words).first(words.size() - command_words)));
    if (!values.empty()) invocation.flags[flag.LongName()] = values;
  }
  if (invocation.Has("help")) return invocation;
  BERTH_ASSIGN(invocation.operands, TakeOperands(verb, app.remaining()));
  return invocation;
}

std::string Help(const Verb& verb) {
  Table table;
  for (const Flag& flag : FlagsOf(verb)) {
    if (!flag.heading.empty()) {
      table.Add({});
      table.Add({flag.heading + ":"}, 0, Colour::kBold);
    }
    const std::string letter = flag.names.contains(',') ? flag.names.substr(0, 3) : "";
    table.Add({fmt::format("  {:3} --{} {}", letter, flag.LongName(), flag.value), flag.help});
  }
  std::string text =
      fmt::format("{}.\n\nUsage: berth {} [FLAGS]{}{}\n\nFlags:\n{}\nExamples:\n", verb.summary,
                  verb.name, verb.operand.empty() ? "" : " ", verb.operand, table.Text());
  for (const std::string& example : verb.examples) {
    text += fmt::format("  berth {} {}\n", verb.name, example);
  }
  return text;
}

}  // namespace berth::cli
