#pragma once

// The flags and help of berthd's commands.

#include <CLI/CLI.hpp>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace berth::daemon {

inline constexpr int kExitFailed = 1;
inline constexpr int kExitWrongUsage = 2;

struct Command {
  const CLI::App* parser;
  // Gives the exit code.
  std::function<int()> run;
};

// Each adds its commands to `app`. Of those that it gives, the first that was parsed is to run.
std::vector<Command> AddServerCommands(CLI::App& app);
std::vector<Command> AddToolCommands(CLI::App& app);
std::vector<Command> AddWebCommands(CLI::App& app);

// Prints `message` on standard error, and gives `exit_code`.
int Complain(std::string_view message, int exit_code);

// An unset shell variable must not quietly mean the default, such as another backend.
std::string RefuseEmpty(const std::string& value);

}  // namespace berth::daemon
