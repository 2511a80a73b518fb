#include "shim/gang/commands.h"

#include <algorithm>

#include "shim/gang/member.h"
#include "shim/gang/posix.h"
#include "shim/gang/remote_shell.h"
#include "shim/gang/scontrol.h"
#include "shim/gang/step.h"
#include "shim/processes.h"

namespace berth::shim {
namespace {

Outcome<int> Srun(const Briefing& briefing, std::span<const std::string> words) {
  const Variables env = Variables::OfThisProcess();
  const Outcome<StepPlan> plan = PlanStep(
      words, {briefing.card, briefing.names, env, Contents, briefing.rank, briefing.hostnames});
  if (!plan) return Failure(plan.error());
  if (!plan->answer.empty()) return WriteFully(STDOUT_FILENO, plan->answer) ? 0 : 1;
  for (const std::string& remark : plan->remarks) {
    if (!plan->quiet) Say("srun", {"warning: ", remark});
  }
  return RunStep("srun", briefing, *plan);
}

Outcome<int> RunInJob(std::string_view name, std::span<const std::string> words) {
  const Outcome<Briefing> briefing = AskForBriefing();
  if (name == "ssh" && !(briefing && StaysInGang(*briefing, words))) BecomeRealSsh(words);
  if (!briefing) return Failure(briefing.error());
  if (name == "ssh" || name == "berth-rsh") return RemoteShell(*briefing, words);
  if (name == "srun") return Srun(*briefing, words);
  if (name == "scontrol") return Scontrol(*briefing, words);
  if (name == "scancel") return Scancel(*briefing, words);
  if (name == "squeue") return Squeue(*briefing, words);
  return Failure("under Berth a job has only srun, scontrol, scancel and squeue");
}

}  // namespace

Words GangCommands(bool slurm) {
  // Most of Slurm's only say that they are missing. Its own, if the machine has them, would take
  // Berth's job numbers for those of other jobs.
  constexpr std::string_view kOfSlurm =
      "srun scontrol scancel sbatch salloc squeue sinfo sacct sstat sbcast sattach";
  return Pieces(Cat({"berth-rsh ssh ", slurm ? kOfSlurm : ""}), " ");
}

std::optional<int> RunGangCommand(const std::string& program, std::span<const std::string> words) {
  const std::string name = program.substr(program.rfind('/') + 1);
  if (std::ranges::count(GangCommands(/*slurm=*/true), name) > 0) {
    const Outcome<int> exit_code = RunInJob(name, words);
    if (!exit_code) Say(name, {"error: ", exit_code.error()});
    return exit_code.value_or(1);
  }
  if (words.size() > 4 && words[0] == "gang") return RunMember(program, words.subspan(1));
  return std::nullopt;
}

}  // namespace berth::shim
