#include "cli/sbatch_script.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/files.h"
#include "base/text.h"

namespace berth::cli {
namespace {

constexpr std::string_view kDirectiveMark = "#SBATCH";
constexpr std::string_view kScriptByteOrderMark = "\xEF\xBB\xBF";
constexpr size_t kScriptHeadBytes = 256 * 1024;

bool IsDirective(std::string_view line) { return line.starts_with(kDirectiveMark); }

bool IsCommandLine(std::string_view line) { return !Trim(line).empty() && Trim(line)[0] != '#'; }

// Without a byte order mark, and with \n in place of whatever ends its first line.
std::string AsUnixText(std::string text) {
  if (text.starts_with(kScriptByteOrderMark)) text.erase(0, kScriptByteOrderMark.size());
  const size_t end = text.find_first_of("\r\n");
  if (end == std::string::npos || text[end] == '\n') return text;
  const bool is_pair = text.compare(end, 2, "\r\n") == 0;
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "\r\n") != 0) plain += text[i] == '\r' && !is_pair ? '\n' : text[i];
  }
  return plain;
}

bool StartsWithDirectives(std::string_view text) {
  for (const std::string_view line : Split(text, '\n')) {
    if (IsDirective(line) || IsCommandLine(line)) return IsDirective(line);
  }
  return false;
}

// Quotes and backslashes work as in a shell, # starts a comment anywhere, and nothing is expanded.
Result<std::vector<std::string>> DirectiveWords(std::string_view line) {
  std::vector<std::string> words;
  char quote = 0;
  bool in_word = false;
  for (size_t i = 0; i < line.size() && (quote != 0 || line[i] != '#'); ++i) {
    const char c = line[i];
    if (quote == 0 && (c == ' ' || c == '\t')) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (c == '\\' && i + 1 < line.size()) {
      words.back() += line[++i];
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) return Invalid("a {} is not closed", quote);
  return words;
}

Result<std::vector<shim::Option>> ReadDirective(std::string_view line) {
  BERTH_ASSIGN(const auto words, DirectiveWords(line.substr(kDirectiveMark.size())));
  std::span<const std::string> rest = words;
  auto options = shim::TakeOptions(shim::Program::kSbatch, rest);
  if (!options) return Invalid("{}", Printable(options.error()));
  if (rest.empty()) return *std::move(options);
  if (rest[0] == "hetjob" || rest[0] == "packjob") {
    return Invalid("{} is not available: write a job file with a role for each part", rest[0]);
  }
  return Invalid("\"{}\" is not an option: quote a value with spaces, and start a comment with #",
                 Printable(rest[0]));
}

}  // namespace

Result<std::optional<SbatchScript>> SbatchScript::Find(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    if (path.ends_with(".sbatch")) return Invalid("cannot find the script {}", Printable(path));
    return std::nullopt;
  }
  if (!path.ends_with(".sbatch") && !path.ends_with(".slurm")) {
    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::string head(kScriptHeadBytes, '\0');
    head.resize(std::max<ssize_t>(read(file.get(), head.data(), head.size()), 0));
    if (!StartsWithDirectives(AsUnixText(std::move(head)))) return std::nullopt;
  }
  BERTH_ASSIGN(std::string text, ReadFile(path));
  return Parse(path, std::move(text));
}

Result<SbatchScript> SbatchScript::Parse(std::string path, std::string text) {
  SbatchScript script{.path = std::move(path), .text = AsUnixText(std::move(text))};
  int number = 0;
  int first_command = 0;
  for (const std::string_view line : Split(script.text, '\n')) {
    ++number;
    if (first_command == 0 && IsCommandLine(line)) first_command = number;
    if (!IsDirective(Trim(line))) continue;
    const std::string where = fmt::format("{}:{}: ", script.path, number);
    if (first_command != 0) {
      script.warnings.push_back(fmt::format(
          "{}as in Slurm, #SBATCH lines after the first command, on line {}, are only comments",
          where, first_command));
      break;
    }
    if (!IsDirective(line)) {
      script.warnings.push_back(where + "as in Slurm, an indented #SBATCH is only a comment");
      continue;
    }
    auto options = ReadDirective(Trim(line));
    if (!options) return Invalid("{}{}", where, options.error().message);
    for (shim::Option& option : *options) script.directives.push_back({std::move(option), number});
  }
  return script;
}

const Directive* SbatchScript::Last(std::string_view name) const {
  for (const Directive& directive : std::views::reverse(directives)) {
    if (directive.name == name) return &directive;
  }
  return nullptr;
}

std::string SbatchScript::Where(const Directive& directive) const {
  return fmt::format("{}:{}: --{}: ", path, directive.line, directive.name);
}

}  // namespace berth::cli
