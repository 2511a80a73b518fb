// config check, schema, doctor, simulate and attach.

#include <unistd.h>

#include <memory>

#include "api/static_files.h"
#include "attach/attach.h"
#include "control/service.h"
#include "daemon/agent_options.h"
#include "daemon/commands/command.h"
#include "daemon/simulate.h"
#include "doctor/doctor.h"
#include "schema/names.h"

namespace berth::daemon {
namespace {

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

Command AddSchema(CLI::App& app) {
  const auto kind = std::make_shared<std::string>();
  CLI::App* command =
      app.add_subcommand("schema", "Print the schema of job files, config files or the API");
  command->add_option("KIND", *kind, "job or config for a JSON Schema, or openapi")
      ->type_name("")
      ->required();
  command->footer(R"(It needs no server.

Example:
  berth schema job > job.schema.json)");
  return {command, [kind] {
            const Result<> known = schema::CheckChoice(*kind, {"job", "config", "openapi"});
            if (!known) return Complain(known.error().message, kExitWrongUsage);
            const std::string path =
                fmt::format("{}/{}.json", *kind == "openapi" ? "" : "/schemas", *kind);
            const Result<> written = WriteAll(STDOUT_FILENO, api::StaticFileAt(path).value());
            return written ? 0 : Complain(written.error().message, kExitFailed);
          }};
}

Result<> CheckAsAgent(const v1::Config& config, bool has_cluster) {
  return CheckAgentConfig(config, has_cluster ? internal::Site::CLUSTER : internal::Site::MACHINE);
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
            const Result<bool> healthy = doctor::Run(*flags, CheckAsAgent);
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
  option("--report", "FILE.html", flags->report, "Write one page with charts of each policy")
      ->check(RefuseEmpty);
  option("-o,--output", "FORMAT", flags->output, "table or json");
  command->footer(R"(Examples:
  berth ls --all -o json > jobs.json; berth nodes -o json > nodes.json
  berth simulate jobs.json --cluster nodes.json --config new-quotas.yaml
  berth simulate jobs.json --cluster nodes.json --cluster eight-more.yaml
  berth simulate KTH-SP2.swf.gz --policy easy --policy fair --report compared.html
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

}  // namespace

std::vector<Command> AddToolCommands(CLI::App& app) {
  return {AddConfigCheck(app), AddSchema(app), AddDoctor(app), AddSimulate(app), AddAttach(app)};
}

}  // namespace berth::daemon
