#pragma once

// Everything that the command can do.

#include <string>
#include <vector>

#include "cli/invocation.h"

namespace berth::cli {

struct Flag {
  std::string LongName() const { return names.substr(names.find("--") + 2); }

  // "--name" or "-n,--name".
  std::string names;
  // What help calls its value. Empty if it takes none.
  std::string value;
  std::string help;
  // If there are any, the value must be one of them.
  std::vector<std::string> choices;
  // Whether, taking no value, it may still be written --name=false.
  bool may_be_false = false;
  // In help, it is the first of a group with this name.
  std::string heading;
};

enum class Operands {
  kNone,
  kOneAtMost,
  kOne,
  kOneOrMore,
  kCommand,        // flags end at the first of them
  kOneAndCommand,  // flags end at the second
};

struct Verb {
  // One word, or two.
  std::string name;
  std::string summary;
  // Gives the exit code. Null if berthd does the work.
  Result<int> (*act)(const Invocation&) = nullptr;
  Operands operands = Operands::kNone;
  // What help calls them.
  std::string operand;
  std::vector<Flag> flags;
  std::vector<std::string> examples;
  // Whether its exit code is the job's, so that its own failure needs another than 1.
  bool passes_exit_code = false;
};

// In the order of the help.
std::vector<Verb> AllVerbs();
// The first part of those.
std::vector<Verb> VerbsOnJobs();
// -o, for a table or JSON.
Flag OutputFlag();

Result<int> Run(const Invocation& invocation);
Result<int> Submit(const Invocation& invocation);
Result<int> List(const Invocation& invocation);
Result<int> Show(const Invocation& invocation);
Result<int> Why(const Invocation& invocation);
Result<int> Logs(const Invocation& invocation);
Result<int> Wait(const Invocation& invocation);
Result<int> Cancel(const Invocation& invocation);
Result<int> Requeue(const Invocation& invocation);
Result<int> Hold(const Invocation& invocation);
Result<int> Release(const Invocation& invocation);
Result<int> Update(const Invocation& invocation);
Result<int> Exec(const Invocation& invocation);
Result<int> PortForward(const Invocation& invocation);
Result<int> Nodes(const Invocation& invocation);
Result<int> DrainNodes(const Invocation& invocation);
Result<int> ResumeNodes(const Invocation& invocation);
Result<int> Pools(const Invocation& invocation);
Result<int> Queues(const Invocation& invocation);
Result<int> Usage(const Invocation& invocation);
Result<int> CreateToken(const Invocation& invocation);
Result<int> ListTokens(const Invocation& invocation);
Result<int> RevokeToken(const Invocation& invocation);
Result<int> ShowAudit(const Invocation& invocation);
Result<int> LogIn(const Invocation& invocation);
Result<int> LogOut(const Invocation& invocation);
Result<int> ListServers(const Invocation& invocation);
Result<int> UseServer(const Invocation& invocation);
Result<int> ListAgents(const Invocation& invocation);
Result<int> RemoveAgents(const Invocation& invocation);
Result<int> ServerStatus(const Invocation& invocation);
Result<int> StopServer(const Invocation& invocation);

}  // namespace berth::cli
