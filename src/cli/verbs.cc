#include "cli/verbs.h"

#include <iterator>

#include "cli/submission.h"

namespace berth::cli {
namespace {

Flag Output() {
  return {"-o,--output", "FORMAT", "table (the default) or json", {"table", "json"}};
}
Flag Label() { return {"--label", "", "Start each line with its rank, also off a terminal"}; }

std::vector<Flag> SubmissionFlags(Flag own) {
  std::vector<Flag> flags = {
      {"-f,--file", "FILE", "A job file in YAML or JSON; - is standard input"}};
  std::ranges::move(JobFlags(), std::back_inserter(flags));
  flags.push_back({"--dry-run", "", "Only say whether, where and when it would start"});
  flags.push_back({"--idempotency-key", "KEY", "Submitting again with this key makes no new job"});
  flags.push_back(std::move(own));
  return flags;
}

std::vector<Verb> SubmittingVerbs() {
  return {
      {.name = "run",
       .summary = "Run a job and show its output; Ctrl-C cancels it",
       .act = Run,
       .operands = Operands::kCommand,
       .operand = "[--] COMMAND...",
       .flags = SubmissionFlags(Label()),
       .examples = {"-r 4 --cpu 0.25 -- sh -c 'echo rank $RANK of $WORLD_SIZE'",
                    "--gpus 1 --time 2h -e SEED=7 -- python train.py", "-f job.yaml"},
       .passes_exit_code = true},
      {.name = "submit",
       .summary = "Queue a job and print its number",
       .act = Submit,
       .operands = Operands::kCommand,
       .operand = "[--] COMMAND...",
       .flags = SubmissionFlags(Output()),
       .examples = {"-r 16 --gpus 8 --gpu-type h100,a100 --time 6h -- torchrun train.py",
                    "-f job.yaml --priority 10", "-f job.yaml --dry-run"}},
  };
}

std::vector<Verb> FollowingVerbs() {
  return {
      {.name = "ls",
       .summary = "List unfinished jobs, and the last few that ended",
       .act = List,
       .flags = {{"-a,--all", "", "Every job; with -o json, in full"},
                 {"-s,--status", "STATES", "Only jobs in these states, as in queued,held"},
                 {"-q,--queue", "QUEUE", "Only this queue's jobs"},
                 {"-u,--user", "USER", "Only this user's jobs"},
                 {"-n,--limit", "COUNT", "Only the newest so many"},
                 Output()},
       .examples = {"--status failed -n 5", "--all -o json > history.json"}},
      {.name = "show",
       .summary = "Show a job, its replicas and what went wrong",
       .act = Show,
       .operands = Operands::kOne,
       .operand = "JOB",
       .flags = {Output()},
       .examples = {"4812", "4812 -o json"}},
      {.name = "why",
       .summary = "Say why a job waits, and when it will start",
       .act = Why,
       .operands = Operands::kOne,
       .operand = "JOB",
       .flags = {Output()},
       .examples = {"4812"}},
      {.name = "logs",
       .summary = "Print a job's output",
       .act = Logs,
       .operands = Operands::kOne,
       .operand = "JOB",
       .flags = {{"-f,--follow", "", "Go on until the job has ended"},
                 {"--rank", "RANK", "Only replicas of this rank"},
                 {"--role", "ROLE", "Only replicas of this role"},
                 {"--attempt", "NUMBER", "Only this attempt, from 0"},
                 Label(),
                 Output()},
       .examples = {"4812 -f", "4812 --role trainer --rank 0"}},
      {.name = "wait",
       .summary = "Wait for jobs to end, and exit as the first that failed did",
       .act = Wait,
       .operands = Operands::kOneOrMore,
       .operand = "JOB...",
       .flags = {{"--timeout", "DURATION", "Give up after this long, with exit code 124"},
                 Output()},
       .examples = {"4812 4813 --timeout 1h"},
       .passes_exit_code = true},
  };
}

Verb OnJobs(std::string name, std::string summary, Result<int> (*act)(const Invocation&)) {
  return {.name = std::move(name),
          .summary = std::move(summary),
          .act = act,
          .operands = Operands::kOneOrMore,
          .operand = "JOB...",
          .flags = {Output()},
          .examples = {"4812 4813"}};
}

std::vector<Verb> ActingVerbs() {
  Verb update = OnJobs("update", "Change jobs' priority, time limit or queue", Update);
  update.flags = {{"--priority", "NUMBER", "Higher starts first"},
                  {"-t,--time", "DURATION", "The new time limit, counted from the start"},
                  {"-q,--queue", "QUEUE", "The new queue, for a job that waits"},
                  Output()};
  update.examples = {"4812 --time 12h", "4812 4813 --queue urgent --priority 100"};
  return {OnJobs("cancel", "Stop jobs, or take them out of the queue", Cancel),
          OnJobs("hold", "Keep queued jobs from starting", Hold),
          OnJobs("release", "Let held jobs start", Release), update};
}

std::vector<Verb> ClusterVerbs() {
  return {
      {.name = "nodes",
       .summary = "List nodes and their free room",
       .act = Nodes,
       .flags = {Output()},
       .examples = {"-o json"}},
      {.name = "queues",
       .summary = "List queues with their quotas and use",
       .act = Queues,
       .flags = {Output()},
       .examples = {"-o json"}},
      {.name = "usage",
       .summary = "Add up GPU-hours and CPU-hours",
       .act = Usage,
       .flags = {{"--since", "DATE", "The first day, in UTC, as in 2026-03-01"},
                 {"--until", "DATE", "The last day"},
                 {"--by", "GROUPS", "Any of queue, user, and day, week or month"},
                 {"-q,--queue", "QUEUE", "Only this queue"},
                 {"-u,--user", "USER", "Only this user"},
                 {"-o,--output",
                  "FORMAT",
                  "table (the default), json or csv",
                  {"table", "json", "csv"}}},
       .examples = {"--since 2026-03-01 --by user", "--by queue,month -o csv > usage.csv"}},
  };
}

std::vector<Verb> OperatorVerbs() {
  return {
      {.name = "server", .summary = "Run a server in the foreground"},
      {.name = "server status",
       .summary = "Say whether a server is running, and how it is",
       .act = ServerStatus,
       .flags = {Output()},
       .examples = {"--server https://berth.example.com:8420"}},
      {.name = "server stop",
       .summary = "Stop the server; running jobs go on",
       .act = StopServer,
       .examples = {"--state /var/lib/berth"}},
      {.name = "token create",
       .summary = "Make a token for access over TCP, and print its secret",
       .act = CreateToken,
       .flags = {{"--name", "NAME", "What it is for"},
                 {"-u,--user", "USER", "Whom it acts as; by default, you"},
                 {"--role", "ROLE", "viewer, user (the default) or operator"},
                 Output()},
       .examples = {"--name laptop", "--name dashboard --user grafana --role viewer"}},
      {.name = "token ls",
       .summary = "List tokens",
       .act = ListTokens,
       .flags = {Output()},
       .examples = {"-o json"}},
      {.name = "token revoke",
       .summary = "Make a token useless",
       .act = RevokeToken,
       .operands = Operands::kOne,
       .operand = "ID",
       .examples = {"ky4tetwsj0"}},
      {.name = "config", .summary = "Check a config file: berth config check FILE"},
      {.name = "simulate", .summary = "Replay a trace of jobs under other policies or quotas"},
  };
}

}  // namespace

std::vector<Verb> AllVerbs() {
  std::vector<Verb> verbs;
  for (const auto group :
       {SubmittingVerbs, FollowingVerbs, ActingVerbs, ClusterVerbs, OperatorVerbs}) {
    std::ranges::move(group(), std::back_inserter(verbs));
  }
  return verbs;
}

}  // namespace berth::cli
