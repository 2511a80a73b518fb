// The names, flags and help of the verbs that make, follow and change jobs.

#include <iterator>

#include "cli/job_flags.h"
#include "cli/verbs.h"

namespace berth::cli {
namespace {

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
       .flags = SubmissionFlags(OutputFlag()),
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
                 {"-q,--queue", "QUEUE", "Only jobs of this queue and those below it"},
                 {"-u,--user", "USER", "Only this user's jobs"},
                 {"--search", "TEXT", "Only jobs with this in their name, also those that ended"},
                 {"-n,--limit", "COUNT", "Only the newest so many"},
                 OutputFlag()},
       .examples = {"--status failed -n 5", "4812 --status failed", "--search pretrain",
                    "--all -o json > history.json"}},
      {.name = "show",
       .summary = "Show a job, its replicas and what went wrong",
       .act = Show,
       .operands = Operands::kOne,
       .operand = "JOB",
       .flags = {Index(), OutputFlag()},
       .examples = {"4812", "4812_7", "4812 -o json"}},
      {.name = "why",
       .summary = "Say why a job waits, and when it will start",
       .act = Why,
       .operands = Operands::kOne,
       .operand = "JOB",
       .flags = {Index(), OutputFlag()},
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
                 OutputFlag()},
       .examples = {"4812 -f", "4812_7", "4812 --role trainer --rank 0"}},
      {.name = "wait",
       .summary = "Wait for jobs to end, and exit as the first that failed did",
       .act = Wait,
       .operands = Operands::kOneOrMore,
       .operand = "JOB...",
       .flags = {{"--ready", "", "Only until every rank runs, and listens on its --port"},
                 {"--timeout", "DURATION", "Give up after this long, with exit code 124"},
                 Index(),
                 OutputFlag()},
       .examples = {"4812 4813 --timeout 1h", "4812 --ready --timeout 5m"},
       .passes_exit_code = true},
      {.name = "dashboard", .summary = "Open the dashboard in a browser"},
  };
}

Verb OnJobs(std::string name, std::string summary, Result<int> (*act)(const Invocation&)) {
  return {.name = std::move(name),
          .summary = std::move(summary),
          .act = act,
          .operands = Operands::kOneOrMore,
          .operand = "JOB...",
          .flags = {Index(), OutputFlag()},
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
                  OutputFlag()};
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

}  // namespace

std::vector<Verb> VerbsOnJobs() {
  std::vector<Verb> verbs;
  for (const auto group : {SubmittingVerbs, FollowingVerbs, ActingVerbs, EnteringVerbs}) {
    std::ranges::move(group(), std::back_inserter(verbs));
  }
  return verbs;
}

}  // namespace berth::cli
