#include "daemon/commands/command.h"

#include <fmt/core.h>

#include <cstdio>

#include "base/text.h"

namespace berth::daemon {

int Complain(std::string_view message, int exit_code) {
  std::vector<std::string> lines;
  for (const std::string_view line : Split(message, '\n')) lines.push_back(Printable(line));
  fmt::print(stderr, "berth: {}\n", Join(lines, "\n"));
  return exit_code;
}

std::string RefuseEmpty(const std::string& value) { return value.empty() ? "it is empty" : ""; }

}  // namespace berth::daemon
