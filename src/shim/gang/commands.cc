#include "shim/gang/commands.h"

#include <sys/utsname.h>

#include <algorithm>

#include "shim/gang/member.h"
#include "shim/gang/posix.h"
#include "shim/gang/scontrol.h"
#include "shim/gang/step.h"
#include "shim/processes.h"
#include "shim/slurm/hostlist.h"
#include "shim/slurm/naming.h"

namespace berth::shim {
namespace {

Outcome<int> Srun(const Briefing& briefing, std::span<const std::string> words) {
  const Variables env = Variables::OfThisProcess();
  const Outcome<StepPlan> plan = PlanStep(words, {briefing.card, briefing.names, env, Contents});
  if (!plan) return Failure(plan.error());
  if (!plan->answer.empty()) return WriteFully(STDOUT_FILENO, plan->answer) ? 0 : 1;
  for (const std::string& remark : plan->remarks) {
    if (!plan->quiet) Say("srun", {"warning: ", remark});
  }
  return RunStep("srun", briefing, *plan);
}

// Takes the options of ssh that launchers add, and that change nothing here but for -n.
void SkipSshOptions(std::span<const std::string>& words, StepPlan& plan) {
  while (!words.empty() && words[0].starts_with('-')) {
    if (words[0] == "-n") plan.input = "none";
    const bool has_value = words[0] == "-o" || words[0] == "-l" || words[0] == "-p";
    words = words.subspan(std::min<size_t>(has_value ? 2 : 1, words.size()));
  }
}

Outcome<int> Rsh(const Briefing& briefing, std::span<const std::string> words) {
  StepPlan plan{.unbuffered = true, .pmi = false, .leaves_daemons = true};
  SkipSshOptions(words, plan);
  if (words.size() < 2) return Failure("give a host and a command");
  const std::optional<uint32_t> rank = FindNode(briefing.card, briefing.names, words[0]);
  if (!rank) {
    return Failure(
        Cat({Quoted(words[0]), " is none of the job's hosts, ", FoldHostlist(briefing.names)}));
  }
  plan.wish.required = {*rank};
  // MPICH has its proxies call back at the machine's own name, which others may not know.
  utsname system{};
  uname(&system);
  plan.command = {
      "/bin/sh", "-c",
      Replaced(Joined(words.subspan(1), " "), Cat({"--control-port ", system.nodename, ":"}),
               Cat({"--control-port ", briefing.names[briefing.rank], ":"}))};
  return RunStep(kLauncherCommand, briefing, plan);
}

Outcome<int> RunInJob(std::string_view name, std::span<const std::string> words) {
  const Outcome<Briefing> briefing = AskForBriefing();
  if (!briefing) return Failure(briefing.error());
  if (name == kLauncherCommand) return Rsh(*briefing, words);
  if (name == "srun") return Srun(*briefing, words);
  if (name == "scontrol") return Scontrol(*briefing, words);
  if (name == "scancel") return Scancel(*briefing, words);
  return Failure("this job runs under Berth, which has only srun, scontrol and scancel inside it");
}

}  // namespace

std::optional<int> RunGangCommand(const std::string& program, std::span<const std::string> words) {
  const std::string name = program.substr(program.rfind('/') + 1);
  if (std::ranges::count(Pieces(kSlurmCommands, " "), name) > 0) {
    const Outcome<int> exit_code = RunInJob(name, words);
    if (!exit_code) Say(name, {"error: ", exit_code.error()});
    return exit_code.value_or(1);
  }
  if (words.size() > 4 && words[0] == "gang") return RunMember(program, words.subspan(1));
  return std::nullopt;
}

}  // namespace berth::shim
