// berthd: the commands that berth hands over, because they need the server's libraries.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <functional>
#include <memory>
#include <vector>

#include "base/version.h"
#include "daemon/server.h"
#include "schema/config_rules.h"

namespace berth::daemon {
namespace {

constexpr int kExitFailed = 1;
constexpr int kExitWrongUsage = 2;

struct Command {
  const CLI::App* parser;
  // Gives the exit code.
  std::function<int()> run;
};

int Complain(std::string_view message, int exit_code) {
  fmt::print(stderr, "berth: {}\n", message);
  return exit_code;
}

Command AddServer(CLI::App& app) {
  const auto flags = std::make_shared<ServerFlags>();
  CLI::App* command = app.add_subcommand("server", "Run a server in the foreground");
  const auto option = [command](const char* name, const char* kind, std::string& value,
                                const char* help) {
    command->add_option(name, value, help)->type_name(kind);
  };
  option("--state", "DIR", flags->state,
         "Where the queue is kept (default: $BERTH_HOME, else ~/.local/state/berth)");
  option("--config", "FILE", flags->config,
         "The config file, reloaded on change (default: config.yaml in the state folder)");
  option("--listen", "HOST:PORT", flags->listen, "Also serve REST here, to callers with a token");
  option("--grpc-listen", "HOST:PORT", flags->grpc_listen, "Also serve gRPC here, likewise");
  option("--tls-cert", "FILE", flags->tls_cert, "The certificate chain for both, in PEM form");
  option("--tls-key", "FILE", flags->tls_key, "Its private key");
  command->add_flag("--insecure", flags->insecure, "Allow plain text on addresses off loopback");
  option("--backend", "NAME", flags->backend,
         "local or kubernetes (default: kubernetes with --kubeconfig, else local)");
  option("--kubeconfig", "FILE", flags->kubeconfig,
         "The cluster (default: the one this runs in, else $KUBECONFIG, else ~/.kube/config)");
  option("--kube-context", "NAME", flags->kube_context, "The kubeconfig's context to use");
  command->add_flag("--single-user", flags->single_user,
                    "Run everyone's jobs as the server's user");
  command->add_flag("--shared", flags->shared,
                    "Admit every account on this machine, and run each job as its owner");
  command->footer(R"(Examples:
  berth server                                  this machine, for you alone
  sudo berth server --shared --state /var/lib/berth
                                                this machine, for all its accounts
  berth server --kubeconfig ~/.kube/config --state ~/berth --listen 127.0.0.1:8420
                                                a cluster
  berth server --backend kubernetes --state /data --listen :8420 --tls-cert tls.crt --tls-key tls.key
                                                inside a cluster
  berth server status                           is one running, and is it well?
  berth server stop                             end it; running jobs go on)");
  return {command, [flags] {
            const Result<ServerOptions> options = ResolveFlags(*flags, geteuid());
            if (!options) return Complain(options.error().message, kExitWrongUsage);
            const Result<> served = RunServer(*options);
            return served ? 0 : Complain(served.error().message, kExitFailed);
          }};
}

Command AddConfigCheck(CLI::App& app) {
  const auto path = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand("config", "Work with the server's config file")
                          ->require_subcommand(1)
                          ->add_subcommand("check", "Say whether a config file is valid");
  command->add_option("FILE", *path, "The file, in YAML or JSON")->type_name("")->required();
  command->footer("Example:\n  berth config check config.yaml");
  return {command, [path] {
            const Result<v1::Config> config = schema::ReadConfigFile(*path);
            if (!config) return Complain(config.error().message, kExitFailed);
            fmt::print("{} is valid\n", *path);
            return 0;
          }};
}

int Main(int argc, char** argv) {
  CLI::App app("Berth's server. berth runs this program for the commands below.", "berth");
  app.set_version_flag("--version", fmt::format("berthd {}", kVersion));
  app.require_subcommand(0, 1);
  const std::vector<Command> commands = {AddServer(app), AddConfigCheck(app)};
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return Complain(fmt::format("{}; --help shows the usage", error.what()), kExitWrongUsage);
  }
  for (const Command& command : commands) {
    if (command.parser->parsed()) return command.run();
  }
  fmt::print(stderr, "{}", app.help());
  return kExitWrongUsage;
}

}  // namespace
}  // namespace berth::daemon

int main(int argc, char** argv) { return berth::daemon::Main(argc, argv); }
