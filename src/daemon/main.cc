// berthd: the commands that berth hands over, because they need the server's libraries.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <functional>
#include <memory>
#include <vector>

#include "attach/attach.h"
#include "base/log.h"
#include "base/text.h"
#include "base/version.h"
#include "control/service.h"
#include "daemon/agent.h"
#include "daemon/database_verbs.h"
#include "daemon/monitoring.h"
#include "daemon/server.h"
#include "daemon/simulate.h"
#include "doctor/doctor.h"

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
  std::vector<std::string> lines;
  for (const std::string_view line : Split(message, '\n')) lines.push_back(Printable(line));
  fmt::print(stderr, "berth: {}\n", Join(lines, "\n"));
  return exit_code;
}

// An unset shell variable must not quietly mean the default, such as another backend.
std::string RefuseEmpty(const std::string& value) { return value.empty() ? "it is empty" : ""; }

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

Command AddConfigCheck(CLI::App& app) {
  const auto path = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand("config", "Work with the server's config file")
                          ->require_subcommand(1)
                          ->add_subcommand("check", "Say whether a config file is valid");
  command->add_option("FILE", *path, "The file, in YAML or JSON")->type_name("")->required();
  command->footer("Example:\n  berth config check config.yaml");
  return {command, [path] {
            const Result<v1::Config> config = control::ReadConfig(*path);
            if (!config) return Complain(config.error().message, kExitFailed);
            fmt::print("{} is valid\n", *path);
            return 0;
          }};
}

Command AddDoctor(CLI::App& app) {
  const auto flags = std::make_shared<doctor::Flags>();
  CLI::App* command = app.add_subcommand("doctor", "Check an installation, and say what to fix");
  const auto option = [command](const char* name, const char* kind, std::string& value,
                                const char* help = "As for `berth server`") {
    command->add_option(name, value, help)->type_name(kind)->check(RefuseEmpty);
  };
  option("--server", "ADDRESS", flags->server, "Check a server on another machine");
  option("--state", "DIR", flags->state, "Check the server or agent of this state folder");
  option("-o,--output", "FORMAT", flags->output, "table or json");
  option("--config", "FILE", flags->setup.config);
  option("--database", "URL", flags->setup.database);
  option("--tls-cert", "FILE", flags->setup.tls_cert);
  option("--tls-key", "FILE", flags->setup.tls_key);
  option("--backend", "NAME", flags->setup.backend);
  option("--kubeconfig", "FILE", flags->setup.kubeconfig);
  option("--kube-context", "NAME", flags->setup.kube_context);
  option("--lease", "[NAMESPACE/]NAME", flags->setup.lease);
  option("--pod", "NAMESPACE/NAME", flags->setup.pod);
  command->add_flag("--observe", flags->setup.observe, "As for `berth server`");
  command->footer(
      R"(It changes nothing, and exits with 1 if a check fails. A running server's flags need not be repeated.

Examples:
  berth doctor
  berth doctor --config config.yaml --kubeconfig berth.conf
  berth doctor --server berth.example.com:8420 -o json)");
  return {command, [flags] {
            const Result<bool> healthy = doctor::Run(*flags);
            if (!healthy) return Complain(healthy.error().message, kExitWrongUsage);
            return *healthy ? 0 : kExitFailed;
          }};
}

Command AddSimulate(CLI::App& app) {
  const auto flags = std::make_shared<SimulateFlags>();
  CLI::App* command = app.add_subcommand("simulate", "Replay a trace of jobs on a virtual clock");
  const auto option = [command](const char* name, const char* kind, auto& value, const char* help) {
    return command->add_option(name, value, help)->type_name(kind)->allow_extra_args(false);
  };
  option("TRACE", "", flags->trace,
         "The output of berth ls --all -o json, an SWF log, or an Alibaba or Helios CSV")
      ->required();
  option(
      "--cluster", "FILE", flags->clusters,
      "The output of berth nodes -o json, nodes in YAML, or the trace's own list; repeat to add");
  option("--config", "FILE", flags->config,
         "A server's config file, for its queues, pools and policy");
  option("--policy", "NAME", flags->policies,
         "fair, shortest, easy or fcfs; repeat to compare (default: the config's, else fair)")
      ->delimiter(',');
  command->add_flag("--fill", flags->fill,
                    "Offer jobs in file order, drop those that do not fit, and end none");
  command->add_flag("--preemptible", flags->preemptible, "Make every job preemptible");
  option("--eviction-cost", "DURATION", flags->eviction_cost,
         "What an eviction adds to the work that a job has left (default: 0)");
  option("--boot-time", "DURATION", flags->boot_time,
         "How long a sized pool's machine takes to come up (default: 2m)");
  option("--out", "FILE.csv", flags->out,
         "Write a row for each started job; with several policies, to FILE.POLICY.csv for each");
  option("-o,--output", "FORMAT", flags->output, "table or json");
  command->footer(R"(Examples:
  berth ls --all -o json > jobs.json; berth nodes -o json > nodes.json
  berth simulate jobs.json --cluster nodes.json --config new-quotas.yaml
  berth simulate jobs.json --cluster nodes.json --cluster eight-more.yaml
  berth simulate KTH-SP2.swf.gz --policy easy --policy fair --policy shortest
  berth simulate pods.csv --cluster nodes.csv --fill --out placed.csv)");
  return {command, [flags] {
            const Result<> usable = CheckFlags(*flags);
            if (!usable) return Complain(usable.error().message, kExitWrongUsage);
            const Result<> simulated = RunSimulation(*flags);
            return simulated ? 0 : Complain(simulated.error().message, kExitFailed);
          }};
}

Command AddAttach(CLI::App& app) {
  const auto flags = std::make_shared<attach::Flags>();
  CLI::App* command =
      app.add_subcommand("attach", "Wait for the ranks of pods, and print their addresses");
  const auto option = [command](const char* name, const char* kind, std::string& value,
                                const char* help) {
    return command->add_option(name, value, help)->type_name(kind)->check(RefuseEmpty);
  };
  option("-l,--selector", "SELECTOR", flags->selector, "The pods' labels, as for kubectl")
      ->required();
  option("-r,--replicas", "N", flags->replicas, "Wait for the ranks from 0 to N-1")->required();
  option("--rank-label", "LABEL", flags->rank_label,
         "The label with a pod's rank (default: apps.kubernetes.io/pod-index)");
  option("--timeout", "DURATION", flags->timeout,
         "Give up after this long, and name the ranks that are missing");
  option("--port", "PORT", flags->port,
         "Where the pods listen (default: their MONARCH_PORT, else 26600)");
  option("--forward", "LOCAL", flags->forward,
         "Then forward this port of 127.0.0.1, or with 0 any, to rank 0 until Ctrl-C");
  option("-n,--namespace", "NAME", flags->name_space, "Default: that of the kubeconfig's context");
  option("--kubeconfig", "FILE", flags->kubeconfig,
         "Your own access (default: this pod's, else $KUBECONFIG, else ~/.kube/config)");
  option("--kube-context", "NAME", flags->kube_context, "The kubeconfig's context to use");
  option("-o,--output", "FORMAT", flags->output, "table or json");
  command->footer(R"(Examples:
  berth attach -l monarch.pytorch.org/mesh-name=workers -r 4 --timeout 10m --forward 26600
  berth attach -l volcano.sh/job-name=train -r 16 --rank-label volcano.sh/task-index -o json
To join the command of one of Berth's own jobs, use `berth exec --attach JOB`.)");
  return {command, [flags] {
            const Result<> usable = attach::CheckFlags(*flags);
            if (!usable) return Complain(usable.error().message, kExitWrongUsage);
            const Result<> attached = attach::Run(*flags);
            return attached ? 0 : Complain(attached.error().message, kExitFailed);
          }};
}

int Main(int argc, char** argv) {
  CLI::App app("Berth's server. berth runs this program for the commands below.", "berth");
  app.set_version_flag("--version", fmt::format("berthd {}", kVersion));
  app.require_subcommand(0, 1);
  std::vector<Command> commands = {AddServer(app), AddAgent(app),    AddConfigCheck(app),
                                   AddDoctor(app), AddSimulate(app), AddAttach(app)};
  // Before `server`, which counts as given whenever one of these is.
  const std::vector<Command> database_verbs = AddDatabaseVerbs(app);
  commands.insert(commands.begin(), database_verbs.begin(), database_verbs.end());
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
