// server, with its verbs for the database, and agent.

#include <unistd.h>

#include <memory>

#include "base/log.h"
#include "daemon/agent.h"
#include "daemon/commands/command.h"
#include "daemon/database_verbs.h"
#include "daemon/monitoring.h"
#include "daemon/server.h"

namespace berth::daemon {
namespace {

// Gives a command the flags of the log, which take effect before `run`.
Command WithLog(CLI::App* command, std::function<int(const LogFlags&)> run) {
  const auto flags = std::make_shared<LogFlags>();
  command->add_option("--log-format", flags->format, "text (the default) or json")
      ->type_name("FORMAT");
  command->add_option("--log-level", flags->level, "debug, info (the default), warning or error")
      ->type_name("LEVEL");
  return {command, [flags, run = std::move(run)] {
            const Result<> applied = ApplyLogFlags(*flags);
            return applied ? run(*flags) : Complain(applied.error().message, kExitWrongUsage);
          }};
}

// What collects a JSON log must also get the reason why it ends.
int ExitCodeOf(const Result<>& outcome, const LogFlags& log) {
  if (outcome) return 0;
  if (log.format != "json") return Complain(outcome.error().message, kExitFailed);
  LogError("{}", outcome.error().message);
  return kExitFailed;
}

Command AddServer(CLI::App& app) {
  const auto flags = std::make_shared<ServerFlags>();
  CLI::App* command = app.add_subcommand("server", "Run a server in the foreground");
  const auto option = [command](const char* name, const char* kind, std::string& value,
                                const char* help) {
    command->add_option(name, value, help)->type_name(kind)->check(RefuseEmpty);
  };
  option("--state", "DIR", flags->state,
         "Where the queue is kept (default: $BERTH_HOME, else ~/.local/state/berth)");
  option("--config", "FILE", flags->config,
         "The config file, reloaded on change (default: config.yaml in the state folder)");
  option("--database", "URL", flags->database,
         "Keep the queue in PostgreSQL, where several servers may share it (default: "
         "$BERTH_DATABASE, which keeps a password out of the process list)");
  option("--takeover", "DURATION", flags->takeover,
         "How long this leader may be silent before a standby takes over (default: 7s)");
  option("--pod", "NAMESPACE/NAME", flags->pod,
         "The pod that it runs in, to label while it leads; the chart gives this");
  option("--listen", "HOST:PORT", flags->listen, "Also serve REST here, to callers with a token");
  option("--grpc-listen", "HOST:PORT", flags->grpc_listen,
         "Also serve gRPC here, likewise; agents dial it");
  option("--metrics-listen", "HOST:PORT", flags->metrics_listen,
         "Also serve /metrics here, to anyone and without TLS");
  option("--tls-cert", "FILE", flags->tls_cert, "The certificate chain of REST and gRPC, as PEM");
  option("--tls-key", "FILE", flags->tls_key, "Its private key");
  command->add_flag("--insecure", flags->insecure, "Allow plain text on addresses off loopback");
  option("--backend", "NAME", flags->backend,
         "local, kubernetes, or none for agents only (default: kubernetes with --kubeconfig, else "
         "local)");
  option("--kubeconfig", "FILE", flags->kubeconfig,
         "The cluster (default: the one this runs in, else $KUBECONFIG, else ~/.kube/config)");
  option("--kube-context", "NAME", flags->kube_context, "The kubeconfig's context to use");
  option("--lease", "[NAMESPACE/]NAME", flags->lease,
         "Of servers that share this Lease, one acts at a time (default: kube-system/berth)");
  command->add_flag("--observe", flags->observe,
                    "Plan and explain, but write nothing to the cluster");
  command->add_flag("--single-user", flags->single_user,
                    "Run everyone's jobs as the server's user");
  command->add_flag("--shared", flags->shared,
                    "Admit every account on this machine, and run each job as its owner");
  command->footer(R"(Examples:
  # This machine, for you alone, or for all its accounts
  berth server
  sudo berth server --shared --state /var/lib/berth
  # A cluster, from outside it or from inside
  berth server --kubeconfig ~/.kube/config --state ~/berth --listen 127.0.0.1:8420
  berth server --backend kubernetes --state /data --listen :8420 \
      --tls-cert tls.crt --tls-key tls.key
  # On each of two machines; one leads, and the other stands by
  BERTH_DATABASE=postgresql://berth@db/berth berth server --kubeconfig ~/.kube/config \
      --listen :8420 --tls-cert tls.crt --tls-key tls.key
  # Ask how the running server is, or end it; its jobs go on
  berth server status
  berth server stop)");
  return WithLog(command, [flags](const LogFlags& log) {
    TakeVariables(*flags);
    const Result<ServerOptions> options = ResolveFlags(*flags, geteuid());
    if (!options) return Complain(options.error().message, kExitWrongUsage);
    return ExitCodeOf(RunServer(*options), log);
  });
}

// `file` says what FILE is, if it takes one. The outcome goes where it cannot spoil a backup.
Command AddDatabaseVerb(CLI::App& app, const char* name, const char* summary, const char* file,
                        const char* examples, Result<std::string> (*run)(const DatabaseFlags&)) {
  const auto flags = std::make_shared<DatabaseFlags>();
  CLI::App* command = app.get_subcommand("server")->add_subcommand(name, summary);
  if (file != nullptr) {
    command->add_option("FILE", flags->file, file)->type_name("")->required()->check(RefuseEmpty);
  }
  command->add_option("--state", flags->state, "The server's state folder")
      ->type_name("DIR")
      ->check(RefuseEmpty);
  command->add_option("--database", flags->database, "A PostgreSQL database")
      ->type_name("URL")
      ->envname("BERTH_DATABASE")
      ->required(file == nullptr)
      ->check(RefuseEmpty);
  command->footer(fmt::format("Examples:\n{}", examples));
  return {command, [flags, run, command] {
            if (!command->get_parent()->parse_order().empty()) {
              return Complain(fmt::format("put the flags after `{}`", command->get_name()),
                              kExitWrongUsage);
            }
            const Result<std::string> outcome = run(*flags);
            if (!outcome) return Complain(outcome.error().message, kExitFailed);
            fmt::print(stderr, "{}.\n", *outcome);
            return 0;
          }};
}

std::vector<Command> AddDatabaseVerbs(CLI::App& app) {
  return {AddDatabaseVerb(
              app, "backup", "Copy the database to a file, while the server runs",
              "A new file, or - for the standard output",
              "  berth server backup monday.db --state /var/lib/berth\n"
              "  kubectl exec POD -- berth server backup - --state /var/lib/berth > monday.db",
              RunBackup),
          AddDatabaseVerb(app, "restore", "Fill an empty database from a backup",
                          "The backup, or - for the standard input",
                          "  berth server restore monday.db --state /var/lib/berth\n"
                          "  berth server restore monday.db --database postgresql://berth@db/berth",
                          RunRestore),
          AddDatabaseVerb(
              app, "move", "Move a stopped server's data from SQLite to PostgreSQL", nullptr,
              "  berth server move --state /var/lib/berth --database postgresql://berth@db/berth",
              RunMove)};
}

Command AddAgent(CLI::App& app) {
  const auto flags = std::make_shared<AgentFlags>();
  CLI::App* command = app.add_subcommand("agent", "Offer this machine, or a cluster, to a server");
  const auto option = [command](const char* name, const char* kind, std::string& value,
                                const char* help) {
    return command->add_option(name, value, help)->type_name(kind)->check(RefuseEmpty);
  };
  option("--server", "HOST:PORT", flags->server,
         "The server's --grpc-listen; with commas, those of all that share its database")
      ->required();
  option("--state", "DIR", flags->state, "Where its credential and its jobs' files are kept")
      ->required();
  option("--name", "NAME", flags->name, "The name to join under (default: the host's)");
  option("--config", "FILE", flags->config,
         "Its own config, reloaded on change (default: config.yaml in the state folder)");
  option("--ca-file", "FILE", flags->ca_file,
         "Trust these certificates in place of the system's (default: $BERTH_CA_FILE)");
  command->add_flag("--insecure", flags->insecure, "Speak plain text to an address off loopback");
  option("--backend", "NAME", flags->backend,
         "local or kubernetes (default: kubernetes with --kubeconfig, else local)");
  option("--kubeconfig", "FILE", flags->kubeconfig,
         "The cluster (default: the one this runs in, else $KUBECONFIG, else ~/.kube/config)");
  option("--kube-context", "NAME", flags->kube_context, "The kubeconfig's context to use");
  option("--lease", "[NAMESPACE/]NAME", flags->lease,
         "Of servers and agents that share this Lease, one acts (default: kube-system/berth)");
  command->add_flag("--single-user", flags->single_user, "Run everyone's jobs as the agent's user");
  command->add_flag("--shared", flags->shared, "Run each job as the account with its owner's name");
  command->add_flag("--worker", flags->worker, "Run as a warm worker; Berth's own pods give this");
  command->footer(R"(The first start needs BERTH_TOKEN, from `berth token create --pool POOL`.

Examples:
  export BERTH_TOKEN=...
  # This machine, for your own jobs; as root, --shared opens it to all its accounts
  berth agent --server berth.example.com:8421 --state ~/agent
  # A cluster
  berth agent --server berth.example.com:8421 --state ~/east --name east --kubeconfig ~/.kube/east)");
  return WithLog(command, [flags](const LogFlags& log) {
    TakeVariables(*flags);
    const Result<AgentOptions> options = ResolveFlags(*flags, geteuid());
    if (!options) return Complain(options.error().message, kExitWrongUsage);
    return ExitCodeOf(RunAgent(*options), log);
  });
}

}  // namespace

std::vector<Command> AddServerCommands(CLI::App& app) {
  const Command server = AddServer(app);
  // Before `server`, which counts as given whenever one of these is.
  std::vector<Command> commands = AddDatabaseVerbs(app);
  commands.insert(commands.end(), {server, AddAgent(app)});
  return commands;
}

}  // namespace berth::daemon
