#include "cli/verbs.h"

#include <iterator>

#include "cli/job_flags.h"

namespace berth::cli {
namespace {

Flag Output() {
  return {"-o,--output", "FORMAT", "table (the default) or json", {"table", "json"}};
}
Flag Label() { return {"--label", "", "Start each line with its rank, also off a terminal"}; }
Flag Index() {
  return {"--index", "INDEX", "One task of an array; JOB_INDEX, as in 42_7, is the same"};
}
Flag Role() { return {"--role", "ROLE", "By default, the first"}; }
Flag Rank() { return {"--rank", "RANK", "By default, 0"}; }

std::vector<Flag> SubmissionFlags(Flag own) {
  std::vector<Flag> flags = {
      {"-f,--file", "FILE", "A job file in YAML or JSON; - is standard input"}};
  for (const JobFlag& flag : JobFlags()) {
    flags.push_back({flag.names, flag.value, flag.help, {}, true, flag.heading});
  }
  flags.push_back({.names = "--dry-run",
                   .help = "Only say whether, where and when it would start",
                   .heading = "Submitting"});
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
                    "--gpus 1 --time 2h --sync . -e SEED=7 -- python train.py",
                    "-it --gpus 1 -- bash", "-f job.yaml"},
       .passes_exit_code = true},
      {.name = "submit",
       .summary = "Queue a job and print its number",
       .act = Submit,
       .operands = Operands::kCommand,
       .operand = "[--] COMMAND...",
       .flags = SubmissionFlags(Output()),
       .examples = {"-r 16 --gpus 8 --gpu-type h100,a100 --time 6h -- torchrun train.py",
                    "--array 0-999%20 --after 4812 --retries 2 --sync . -- python sweep.py",
                    "-f job.yaml --priority 10", "-f job.yaml --dry-run", "--sync . train.sbatch"}},
  };
}

std::vector<Verb> FollowingVerbs() {
  return {
      {.name = "ls",
       .summary = "List unfinished jobs, and the last few that ended",
       .act = List,
       .operands = Operands::kOneAtMost,
       .operand = "[ARRAY]",
       .flags = {{"-a,--all", "", "Every job; with -o json, in full"},
                 {"--array", "JOB", "This array's tasks; the same as ARRAY"},
                 {"-s,--status", "STATES", "Only jobs in these states, as in queued,held"},
                 {"-q,--queue", "QUEUE", "Only this queue's jobs"},
                 {"-u,--user", "USER", "Only this user's jobs"},
                 {"-n,--limit", "COUNT", "Only the newest so many"},
                 Output()},
       .examples = {"--status failed -n 5", "4812 --status failed",
                    "--all -o json > history.json"}},
      {.name = "show",
       .summary = "Show a job, its replicas and what went wrong",
       .act = Show,
       .operands = Operands::kOne,
       .operand = "JOB",
       .flags = {Index(), Output()},
       .examples = {"4812", "4812_7", "4812 -o json"}},
      {.name = "why",
       .summary = "Say why a job waits, and when it will start",
       .act = Why,
       .operands = Operands::kOne,
       .operand = "JOB",
       .flags = {Index(), Output()},
       .examples = {"4812"}},
      {.name = "logs",
       .summary = "Print a job's output",
       .act = Logs,
       .operands = Operands::kOne,
       .operand = "JOB",
       .flags = {{"-f,--follow", "", "Go on until the job has ended"},
                 Index(),
                 {"--rank", "RANK", "Only replicas of this rank"},
                 {"--role", "ROLE", "Only replicas of this role"},
                 {"--attempt", "NUMBER", "Only this attempt, from 0"},
                 Label(),
                 Output()},
       .examples = {"4812 -f", "4812_7", "4812 --role trainer --rank 0"}},
      {.name = "wait",
       .summary = "Wait for jobs to end, and exit as the first that failed did",
       .act = Wait,
       .operands = Operands::kOneOrMore,
       .operand = "JOB...",
       .flags = {{"--ready", "", "Only until every rank runs, and listens on its --port"},
                 {"--timeout", "DURATION", "Give up after this long, with exit code 124"},
                 Index(),
                 Output()},
       .examples = {"4812 4813 --timeout 1h", "4812 --ready --timeout 5m"},
       .passes_exit_code = true},
  };
}

Verb OnJobs(std::string name, std::string summary, Result<int> (*act)(const Invocation&)) {
  return {.name = std::move(name),
          .summary = std::move(summary),
          .act = act,
          .operands = Operands::kOneOrMore,
          .operand = "JOB...",
          .flags = {Index(), Output()},
          .examples = {"4812 4813"}};
}

Verb OnIndices(std::string name, std::string summary, Result<int> (*act)(const Invocation&)) {
  Verb verb = OnJobs(std::move(name), std::move(summary), act);
  verb.flags[0] = {"--index", "INDICES", "Only these tasks of an array; 42_7 is 42 --index 7"};
  verb.examples.emplace_back("4812 --index 3,10-19");
  return verb;
}

std::vector<Verb> ActingVerbs() {
  Verb update = OnJobs("update", "Change jobs' priority, time limit or queue", Update);
  update.flags = {{"--priority", "NUMBER", "Higher starts first"},
                  {"--time", "DURATION", "The new time limit, counted from the start"},
                  {"-q,--queue", "QUEUE", "The new queue, for a job that waits"},
                  Index(),
                  Output()};
  update.examples = {"4812 --time 12h", "4812 4813 --queue urgent --priority 100"};
  return {
      OnIndices("cancel", "Stop jobs, or take them out of the queue", Cancel),
      OnIndices("requeue", "Run jobs again under their numbers; of an array, what failed", Requeue),
      OnJobs("hold", "Keep queued jobs from starting", Hold),
      OnJobs("release", "Let held jobs start", Release), update};
}

std::vector<Verb> EnteringVerbs() {
  return {
      {.name = "exec",
       .summary = "Run a command, or a shell, inside a job",
       .act = Exec,
       .operands = Operands::kOneAndCommand,
       .operand = "JOB [[--] COMMAND...]",
       .flags = {{"-i,--stdin", "", "Pass your input on; a shell always gets it"},
                 {"-t,--tty", "", "Give it a terminal; type ~. at the start of a line to leave"},
                 {"--attach", "", "Join the job's own command, as `berth run -it` does"},
                 Index(),
                 Role(),
                 Rank()},
       .examples = {"4812", "4812 --rank 3 -- nvidia-smi", "-it 4812 -- top", "--attach 4812"},
       .passes_exit_code = true},
      {.name = "port-forward",
       .summary = "Reach a job's ports at 127.0.0.1, until it ends",
       .act = PortForward,
       .operands = Operands::kOneOrMore,
       .operand = "JOB [LOCAL:]PORT...",
       .flags = {Index(), Role(), Rank()},
       .examples = {"4812 8888", "4812 9000:6006 :8265 --rank 1"}},
      {.name = "attach", .summary = "Wait for the ranks of pods that others made, and list them"},
  };
}

std::vector<Verb> ClusterVerbs() {
  return {
      {.name = "nodes",
       .summary = "List nodes, their state and their free room",
       .act = Nodes,
       .flags = {{"-o,--output",
                  "FORMAT",
                  "table (the default), json, or jgf for JSON Graph Format",
                  {"table", "json", "jgf"}}},
       .examples = {"-o json", "-o jgf > graph.json"}},
      {.name = "nodes drain",
       .summary = "Keep new work off nodes",
       .act = DrainNodes,
       .operands = Operands::kOneOrMore,
       .operand = "NAME...",
       .flags = {{"--reason", "TEXT", "Why, for `berth nodes` to show"},
                 {"--evict", "", "Also restart the jobs that run there"},
                 Output()},
       .examples = {"gpu-17 --reason 'Xid 79' --evict"}},
      {.name = "nodes resume",
       .summary = "End nodes' drain or quarantine",
       .act = ResumeNodes,
       .operands = Operands::kOneOrMore,
       .operand = "NAME...",
       .flags = {Output()},
       .examples = {"gpu-17 gpu-18"}},
      {.name = "pools",
       .summary = "List pools with their health, and their free and pending room",
       .act = Pools,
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

std::vector<Verb> LoginVerbs() {
  return {
      {.name = "login",
       .summary = "Save a server with your token, and use it from now on",
       .act = LogIn,
       .operands = Operands::kOne,
       .operand = "ADDRESS|NAME",
       .flags = {{"--name", "NAME", "What to call it; by default, its host's name"},
                 {"--ca-file", "FILE", "Trust these certificates in place of the system's"},
                 {"--token-file", "FILE",
                  "Read the token from here each time, instead of asking now"}},
       .examples = {"https://berth.example.com:8420 --name prod", "prod < new-token.txt"}},
      {.name = "logout",
       .summary = "Forget a saved server and its token",
       .act = LogOut,
       .operands = Operands::kOneAtMost,
       .operand = "[NAME]",
       .examples = {"prod"}},
      {.name = "servers",
       .summary = "List the servers that you have logged in to",
       .act = ListServers,
       .flags = {Output()},
       .examples = {"-o json"}},
      {.name = "servers use",
       .summary = "Choose the saved server that commands go to",
       .act = UseServer,
       .operands = Operands::kOne,
       .operand = "NAME",
       .examples = {"prod", "local"}},
  };
}

std::vector<Verb> AccessVerbs() {
  return {
      {.name = "token create",
       .summary = "Make a token for access over TCP, and print its secret",
       .act = CreateToken,
       .flags = {{"--name", "NAME", "What it is for"},
                 {"-u,--user", "USER", "Whom it acts as; by default, you"},
                 {"--role", "ROLE", "viewer, user (the default) or operator"},
                 {"-q,--queue", "QUEUES", "Only in these queues, and those below them"},
                 {"--expires", "DURATION", "After this long, or never; by default, 90d"},
                 {"--pool", "POOL", "Make a join token, by which agents join this pool"},
                 {"--max-uses", "COUNT", "How many agents may join with it"},
                 Output()},
       .examples = {"--user ada --queue vision --expires 30d",
                    "--name dashboard --user grafana --role viewer", "--pool lab --max-uses 8"}},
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
      {.name = "audit",
       .summary = "Say who did what, and who was refused",
       .act = ShowAudit,
       .flags = {{"--since", "TIME", "A day or time in UTC, or how long ago, as in 2h"},
                 {"--until", "TIME", "The same, for the end"},
                 {"-u,--user", "USER", "Only this user's entries"},
                 {"-q,--queue", "QUEUE", "Only this queue's, and those of the queues below it"},
                 {"--job", "JOB", "Only this job's"},
                 {"--method", "METHOD", "Only this method of the API, as in CancelJob"},
                 {"--outcome", "OUTCOME", "ok, failed, or an error's code, as in denied"},
                 {"-n,--limit", "COUNT", "Only the newest so many; without --since, 50"},
                 {"-o,--output",
                  "FORMAT",
                  "table (the default), json or csv",
                  {"table", "json", "csv"}}},
       .examples = {"--job 4812", "--outcome failed --since 1d", "--since 2026-03-01 -o csv"}},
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
      {.name = "server backup", .summary = "Copy the database to a file, while the server runs"},
      {.name = "server restore", .summary = "Fill an empty database from a backup"},
      {.name = "server move", .summary = "Move a stopped server's data from SQLite to PostgreSQL"},
      {.name = "agent", .summary = "Offer this machine, or a cluster, to a server"},
      {.name = "agents",
       .summary = "List agents, and what their last heartbeat said",
       .act = ListAgents,
       .flags = {{"--pool", "POOL", "Only this pool's"}, Output()},
       .examples = {"--pool lab -o json"}},
      {.name = "agents remove",
       .summary = "Dismiss agents for good; their jobs restart elsewhere",
       .act = RemoveAgents,
       .operands = Operands::kOneOrMore,
       .operand = "NAME...",
       .examples = {"gpu-17"}},
      {.name = "config", .summary = "Check a config file: berth config check FILE"},
      {.name = "doctor", .summary = "Check an installation, and say what to fix"},
      {.name = "simulate", .summary = "Replay a trace of jobs under other policies or quotas"},
  };
}

}  // namespace

std::vector<Verb> AllVerbs() {
  std::vector<Verb> verbs;
  for (const auto group : {SubmittingVerbs, FollowingVerbs, ActingVerbs, EnteringVerbs,
                           ClusterVerbs, LoginVerbs, AccessVerbs, OperatorVerbs}) {
    std::ranges::move(group(), std::back_inserter(verbs));
  }
  return verbs;
}

}  // namespace berth::cli
