// berthd: the commands that berth hands over, because they need the server's libraries.

#include <algorithm>
#include <cstdio>
#include <iterator>

#include "base/version.h"
#include "daemon/commands/command.h"
#include "daemon/server_options.h"

namespace berth::daemon {
namespace {

int Main(int argc, char** argv) {
  CLI::App app("Berth's server. berth runs this program for the commands below.", "berth");
  app.set_version_flag("--version", fmt::format("berthd {}", kVersion));
  app.require_subcommand(0, 1);
  std::vector<Command> commands;
  for (const auto add : {AddServerCommands, AddToolCommands, AddWebCommands}) {
    std::ranges::move(add(app), std::back_inserter(commands));
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return Complain(fmt::format("{}; --help shows the usage", error.what()), kExitWrongUsage);
  }
  HidePassword({argv, argv + argc});
  for (const Command& command : commands) {
    if (command.parser->parsed()) return command.run();
  }
  fmt::print(stderr, "{}", app.help());
  return kExitWrongUsage;
}

}  // namespace
}  // namespace berth::daemon

int main(int argc, char** argv) { return berth::daemon::Main(argc, argv); }
