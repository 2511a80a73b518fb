#include "shim/gang/remote_shell.h"

#include "shim/gang/posix.h"
#include "shim/gang/step.h"
#include "shim/slurm/hostlist.h"
#include "shim/slurm/naming.h"

namespace berth::shim {
namespace {

// Takes the options that launchers add, and that change nothing here but for -n.
Outcome<> TakeSshOptions(const Card& card, std::span<const std::string>& words, StepPlan& plan) {
  while (!words.empty() && words[0].starts_with('-')) {
    const std::string& word = words[0];
    const bool has_value =
        words.size() > 1 && (word == "-o" || (word == "-l" && words[1] == card.owner));
    if (word.find_first_not_of("-nqxaT246") == std::string::npos) {
      if (word.contains('n')) plan.input = "none";
    } else if (!has_value && !word.starts_with("-o")) {
      return Failure("there is no option " + Quoted(word));
    }
    words = words.subspan(has_value ? 2 : 1);
  }
  return {};
}

Outcome<StepPlan> PlanRemoteShell(const Briefing& briefing, std::span<const std::string> words) {
  StepPlan plan{.unbuffered = true, .pmi = false, .leaves_daemons = true};
  Outcome<> taken = TakeSshOptions(briefing.card, words, plan);
  const std::string host = taken && !words.empty() ? words[0] : "";
  if (!host.empty()) taken = TakeSshOptions(briefing.card, words = words.subspan(1), plan);
  if (!taken) return Failure(taken.error());
  if (host.empty() || words.empty()) return Failure("give a host and a command");
  const std::optional<uint32_t> rank =
      FindNode(briefing.card, briefing.names, briefing.hostnames, host, briefing.rank);
  if (!rank) {
    return Failure(
        Cat({Quoted(host), " is none of the job's hosts, ", FoldHostlist(briefing.names)}));
  }
  plan.wish.required = {*rank};
  // MPICH has its proxies call back at the machine's own name, which others may not know.
  const std::string line =
      Replaced(Joined(words, " "), Cat({"--control-port ", OwnHostname(), ":"}),
               Cat({"--control-port ", briefing.names[briefing.rank], ":"}));
  plan.command = {"/bin/sh", "-c", line};
  return plan;
}

}  // namespace

Outcome<int> RemoteShell(const Briefing& briefing, std::span<const std::string> words) {
  const Outcome<StepPlan> plan = PlanRemoteShell(briefing, words);
  if (!plan) return Failure(plan.error());
  return RunStep("berth-rsh", briefing, *plan);
}

bool StaysInGang(const Briefing& briefing, std::span<const std::string> words) {
  return PlanRemoteShell(briefing, words).has_value();
}

void BecomeRealSsh(std::span<const std::string> words) {
  Variables env = Variables::OfThisProcess();
  Words folders = Pieces(env.Find("PATH").value_or(""), ":");
  // A job that was submitted from inside another has that one's folder too.
  std::erase_if(folders, [](const std::string& folder) {
    return access((folder + "/berth-rsh").c_str(), F_OK) == 0;
  });
  env.Set("PATH", Joined(folders, ":"));
  Words command(words.begin(), words.end());
  command.insert(command.begin(), "ssh");
  Become(command, env);
}

}  // namespace berth::shim
