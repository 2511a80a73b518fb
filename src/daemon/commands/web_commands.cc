// dashboard and demo.

#include <memory>

#include "cli/invocation.h"
#include "daemon/commands/command.h"
#include "daemon/demo.h"
#include "dashboard/dashboard.h"

namespace berth::daemon {
namespace {

// CLI11 would take an empty word for 0, and a negative number for a huge one.
std::string RequireDigits(const std::string& value) {
  const bool is_number =
      !value.empty() && value.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? "" : fmt::format("\"{}\" is not a whole number", value);
}

Command AddDashboard(CLI::App& app) {
  const auto flags = std::make_shared<dashboard::Flags>();
  CLI::App* command = app.add_subcommand("dashboard", "Open the dashboard in a browser");
  const auto option = [command](const char* name, const char* kind, auto& value, const char* help) {
    return command->add_option(name, value, help)->type_name(kind)->check(RefuseEmpty);
  };
  option("JOB", "", flags->job, "Open this job's page");
  option("--port", "PORT", flags->port,
         "For a server on this machine: the port of 127.0.0.1 to use (default: any)")
      ->check(RequireDigits);
  command->add_flag("--no-browser", flags->no_browser, "Only print the link");
  option("--state", "FOLDER", flags->state, "The state folder of a server on this machine");
  option("--server", "ADDRESS", flags->server,
         "A saved server's name, or an address with BERTH_TOKEN");
  command->footer(
      R"(For a server on this machine it runs until Ctrl-C, and passes the browser's requests on as yours.

Examples:
  berth dashboard
  berth dashboard 4812 --server prod
  # From your laptop, for the server on a login node
  ssh -t -L 8400:127.0.0.1:8400 login berth dashboard --port 8400)");
  return {command, [flags] {
            const Result<> shown = dashboard::Run(*flags);
            if (shown) return 0;
            const bool is_misuse = shown.error().field == cli::kMisuseField;
            return Complain(shown.error().message, is_misuse ? kExitWrongUsage : kExitFailed);
          }};
}

Command AddDemo(CLI::App& app) {
  const auto flags = std::make_shared<DemoFlags>();
  CLI::App* command =
      app.add_subcommand("demo", "Serve a simulated GPU cluster, to explore without a GPU");
  const auto number = [command](const char* name, auto& value, const char* help) {
    command->add_option(name, value, help)->type_name("N")->check(RequireDigits);
  };
  number("--nodes", flags->cluster.nodes, "How many nodes it has (default: 96)");
  number("--jobs", flags->jobs, "Begin with at least this many jobs; those that it adds wait");
  number("--seed", flags->cluster.seed, "Another number gives another workload (default: 1)");
  command
      ->add_option("--listen", flags->listen,
                   "Where it serves the dashboard and the API (default: any port of 127.0.0.1)")
      ->type_name("HOST:PORT");
  command->add_flag("--insecure", flags->insecure, "Allow plain text on an address off loopback");
  command->add_flag("--no-browser", flags->no_browser, "Only print the link");
  command->footer(
      R"(Nothing is ever executed. It runs until Ctrl-C, and leaves your own server and its state alone.

Examples:
  berth demo
  berth demo --nodes 5000 --jobs 100000 --listen 127.0.0.1:8400 --no-browser)");
  return {command, [flags] {
            const Result<> usable = CheckFlags(*flags);
            if (!usable) return Complain(usable.error().message, kExitWrongUsage);
            const Result<> served = RunDemo(*flags);
            return served ? 0 : Complain(served.error().message, kExitFailed);
          }};
}

}  // namespace

std::vector<Command> AddWebCommands(CLI::App& app) { return {AddDashboard(app), AddDemo(app)}; }

}  // namespace berth::daemon
