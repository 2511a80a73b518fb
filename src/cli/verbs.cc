#include "cli/verbs.h"

#include <iterator>

namespace berth::cli {
namespace {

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
                 OutputFlag()},
       .examples = {"gpu-17 --reason 'Xid 79' --evict"}},
      {.name = "nodes resume",
       .summary = "End nodes' drain or quarantine",
       .act = ResumeNodes,
       .operands = Operands::kOneOrMore,
       .operand = "NAME...",
       .flags = {OutputFlag()},
       .examples = {"gpu-17 gpu-18"}},
      {.name = "pools",
       .summary = "List pools with their health, and their free and pending room",
       .act = Pools,
       .flags = {OutputFlag()},
       .examples = {"-o json"}},
      {.name = "queues",
       .summary = "List queues with their quotas and use",
       .act = Queues,
       .flags = {OutputFlag()},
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
       .flags = {OutputFlag()},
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
                 OutputFlag()},
       .examples = {"--user ada --queue vision --expires 30d",
                    "--name dashboard --user grafana --role viewer", "--pool lab --max-uses 8"}},
      {.name = "token ls",
       .summary = "List tokens",
       .act = ListTokens,
       .flags = {OutputFlag()},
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
       .flags = {OutputFlag()},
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
       .flags = {{"--pool", "POOL", "Only this pool's"}, OutputFlag()},
       .examples = {"--pool lab -o json"}},
      {.name = "agents remove",
       .summary = "Dismiss agents for good; their jobs restart elsewhere",
       .act = RemoveAgents,
       .operands = Operands::kOneOrMore,
       .operand = "NAME...",
       .examples = {"gpu-17"}},
      {.name = "config", .summary = "Check a config file: berth config check FILE"},
      {.name = "schema", .summary = "Print the schema of job files, config files or the API"},
      {.name = "doctor", .summary = "Check an installation, and say what to fix"},
      {.name = "simulate", .summary = "Replay a trace of jobs under other policies or quotas"},
      {.name = "demo", .summary = "Serve a simulated GPU cluster, to explore without a GPU"},
  };
}

}  // namespace

Flag OutputFlag() {
  return {"-o,--output", "FORMAT", "table (the default) or json", {"table", "json"}};
}

std::vector<Verb> AllVerbs() {
  std::vector<Verb> verbs;
  for (const auto group : {VerbsOnJobs, ClusterVerbs, LoginVerbs, AccessVerbs, OperatorVerbs}) {
    std::ranges::move(group(), std::back_inserter(verbs));
  }
  return verbs;
}

}  // namespace berth::cli
