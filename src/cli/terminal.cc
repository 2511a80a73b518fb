#include "cli/terminal.h"

#include <unistd.h>

#include <cstdlib>

#include "base/files.h"
#include "base/text.h"

namespace berth::cli {

bool WantsColour(int fd) {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(fd) == 1 && (no_colour == nullptr || *no_colour == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

std::string Paint(std::string_view text, Colour colour) {
  static const bool wanted = WantsColour(STDOUT_FILENO);
  if (!wanted || colour == Colour::kNone) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

std::string PrintableLines(std::string_view text, std::string_view indent) {
  std::string lines;
  for (const std::string_view line : Split(text, '\n')) {
    lines += fmt::format("{}{}\n", lines.empty() ? "" : indent, Printable(line));
  }
  return lines;
}

Result<int> Print(std::string_view text) {
  BERTH_TRY(WriteAll(STDOUT_FILENO, text));
  return 0;
}

void Remark(std::string_view text) {
  std::ignore = WriteAll(STDERR_FILENO, "berth: " + PrintableLines(text, "  "));
}

}  // namespace berth::cli
