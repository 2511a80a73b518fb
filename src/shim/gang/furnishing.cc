#include "shim/gang/furnishing.h"

#include <sys/stat.h>

#include <algorithm>

#include "shim/gang/address.h"
#include "shim/gang/commands.h"
#include "shim/gang/posix.h"
#include "shim/slurm/layout.h"
#include "shim/slurm/naming.h"
#include "shim/streams.h"

namespace berth::shim {
namespace {

constexpr std::string_view kScriptName = "/slurm_script";

// Bash reads this after /etc/profile, which may have reset PATH, as may the script itself.
constexpr std::string_view kBashStartup = R"sh(
[ -z "${BERTH_BASH_ENV-}" ] || . "$BERTH_BASH_ENV"
case :$PATH: in *:"$BERTH_GANG":*) ;; *) PATH=$BERTH_GANG:$PATH ;; esac
command_not_found_handle() {
  [ ! -L "$BERTH_GANG/$1" ] || exec "$BERTH_GANG/$@"
  echo "${BASH_SOURCE[1]-$0}: line ${BASH_LINENO[0]}: $1: command not found" >&2
  return 127
}
)sh";

// Names and values. The job's own win. Each MPI is kept from Slurm's way of starting daemons, in
// which replicas that share a machine would be taken for one. Open MPI 5 reads those with PRTE.
// MPICH would lay replica 0's variables, and so its GPUs, over those that berth-rsh passes on.
constexpr std::string_view kMpiSettings =
    "OMPI_MCA_plm rsh OMPI_MCA_plm_rsh_agent berth-rsh OMPI_MCA_ras ^slurm "
    "OMPI_MCA_if_base_do_not_resolve 1 OMPI_MCA_hwloc_base_binding_policy none "
    "OMPI_ALLOW_RUN_AS_ROOT 1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM 1 "
    "PRTE_MCA_plm ssh PRTE_MCA_plm_ssh_agent berth-rsh PRTE_MCA_ras ^slurm "
    "HYDRA_RMK user HYDRA_LAUNCHER rsh HYDRA_LAUNCHER_EXEC berth-rsh HYDRA_LAUNCHER_AUTOFORK 0 "
    "HYDRA_ENV none";

Outcome<> PutFile(const std::string& path, std::string_view text) {
  const Outcome<Descriptor> file = OpenOutputFile(path, false);
  if (!file) return Failure(file.error());
  if (!WriteFully(file->get(), text)) return Cannot("write", path);
  return {};
}

Outcome<> ServeMpi(Briefing& briefing) {
  const Numbers slots = TasksByNode(briefing.card);
  std::string open_mpi;
  std::string mpich;
  for (uint32_t rank = 0; rank < slots.size(); ++rank) {
    // Open MPI starts no daemon for a name that leads to its own machine.
    open_mpi += Cat({ReplicaLabel(briefing.card, rank), " slots=", Decimal(slots[rank]), "\n"});
    mpich += Cat({briefing.names[rank], ":", Decimal(slots[rank]), "\n"});
  }
  const std::string hostfile = briefing.folder + "/hostfile";
  const std::string machinefile = briefing.folder + "/machinefile";
  Variables& env = briefing.env;
  env.Set("BERTH_HOSTFILE", hostfile);
  env.SetUnlessGiven("OMPI_MCA_orte_default_hostfile", hostfile);
  env.SetUnlessGiven("PRTE_MCA_prte_default_hostfile", hostfile);
  env.SetUnlessGiven("HYDRA_HOST_FILE", machinefile);
  if (std::ranges::count(briefing.card.hosts, briefing.card.hosts[briefing.rank]) > 1) {
    // Open MPI names its files and its shared memory after the machine.
    env.SetUnlessGiven("OMPI_MCA_orte_tmpdir_base", briefing.folder);
    env.SetUnlessGiven("OMPI_MCA_shmem", "sysv");
    // It passes over loopback, even where replicas have no other way to each other.
    if (HasOnlyLoopback() && !env.Find("OMPI_MCA_btl_tcp_if_exclude")) {
      env.SetUnlessGiven("OMPI_MCA_btl_tcp_if_include", "lo");
    }
  }
  const Words settings = Pieces(kMpiSettings, " ");
  for (size_t i = 0; i < settings.size(); i += 2) env.SetUnlessGiven(settings[i], settings[i + 1]);
  const Outcome<> written = PutFile(hostfile, open_mpi);
  return written ? PutFile(machinefile, mpich) : written;
}

Outcome<> ServeSlurm(Briefing& briefing) {
  const std::string startup = briefing.folder + "/bash_env";
  const std::string script = Cat({briefing.folder, kScriptName});
  Variables& env = briefing.env;
  AddJobVariables(briefing.card, briefing.names, briefing.rank, briefing.gpus, env);
  env.Set("BERTH_BASH_ENV", env.Find("BASH_ENV").value_or(""));
  env.Set("BASH_ENV", startup);
  Outcome<> written = PutFile(startup, kBashStartup);
  if (written) written = PutFile(script, briefing.card.script);
  chmod(script.c_str(), S_IRWXU);
  return written;
}

// As the kernel would run it, which it refuses to in a folder that is mounted noexec.
Words ScriptCommand(const Briefing& briefing) {
  const std::string_view script = briefing.card.script;
  const Words first_line = Pieces(script.substr(0, script.find('\n')).substr(2), " \t");
  Words command = {first_line.at(0)};
  if (first_line.size() > 1) command.push_back(Joined(std::span(first_line).subspan(1), " "));
  command.push_back(Cat({briefing.folder, kScriptName}));
  command.insert(command.end(), briefing.command.begin() + 1, briefing.command.end());
  return command;
}

// Starts a process that copies a new pipe to `path` and to `stream`, and returns the pipe. It
// heeds no signal, and ends with its input.
Outcome<Descriptor> Tee(const std::string& path, bool append, int stream) {
  Outcome<Descriptor> file = OpenOutputFile(path, append);
  if (!file) return file;
  Descriptor source;
  Descriptor sink;
  const pid_t pid = OpenPipe(source, sink, true) ? fork() : -1;
  if (pid < 0) return Cannot("write", path);
  if (pid > 0) return sink;
  dup2(source.get(), STDIN_FILENO);
  CloseAllBut(file->get());
  fcntl(STDIN_FILENO, F_SETFL, 0);
  for (Descriptor input(STDIN_FILENO); input;) {
    const std::string piece = ReadSome(input);
    if (*file && !WriteFully(file->get(), piece)) {
      Say("berth", {Cannot("write", path).error(), "; the rest is only in the job's log"});
      *file = {};
    }
    WriteFully(stream, piece);
  }
  _exit(0);
}

}  // namespace

Outcome<> Furnish(Briefing& briefing, const std::string& program) {
  const Card& card = briefing.card;
  Variables& env = briefing.env = Variables::OfThisProcess();
  // A container sees only its own, numbered from 0.
  briefing.gpus = Pieces(env.Find("CUDA_VISIBLE_DEVICES").value_or(""), ",");
  if (briefing.gpus.empty() || card.gpus == 0) {
    briefing.gpus.clear();
    for (uint32_t i = 0; i < card.gpus; ++i) briefing.gpus.push_back(Decimal(i));
  }
  env.Set(kGangVariable, briefing.folder);
  env.Set("PATH",
          Cat({briefing.folder, ":", env.Find("PATH").value_or("/usr/local/bin:/usr/bin:/bin")}));
  for (const std::string& name : GangCommands(card.slurm)) {
    const std::string link = Cat({briefing.folder, "/", name});
    if (symlink(program.c_str(), link.c_str()) != 0) return Cannot("make", link);
  }
  const Outcome<> served = ServeMpi(briefing);
  return served && card.slurm ? ServeSlurm(briefing) : served;
}

std::string BatchFile(const Briefing& briefing, const std::string& pattern) {
  const std::string name = ExpandFileName(pattern, briefing.card, {.node = briefing.names[0]});
  return name.empty() || name[0] == '/' ? name : Cat({briefing.start_folder, "/", name});
}

Outcome<pid_t> StartCommand(const Briefing& briefing) {
  const Card& card = briefing.card;
  const std::string output = BatchFile(briefing, card.output);
  const std::string error = card.error.empty() ? output : BatchFile(briefing, card.error);
  Outcome<Descriptor> out = output.empty() ? Descriptor() : Tee(output, card.append, STDOUT_FILENO);
  if (!out) return Failure(out.error());
  const Outcome<Descriptor> err =
      error == output ? out->Duplicate() : Tee(error, card.append, STDERR_FILENO);
  if (!err) return Failure(err.error());
  const pid_t pid = fork();
  if (pid < 0) return Cannot("run", briefing.command[0]);
  if (pid > 0) return pid;
  if (*out) dup2(out->get(), STDOUT_FILENO);
  if (*err) dup2(err->get(), STDERR_FILENO);
  if (!card.slurm) Become(briefing.command, briefing.env);
  Variables env = briefing.env;
  env.Set("SLURM_TASK_PID", getpid());
  Become(ScriptCommand(briefing), env);
}

}  // namespace berth::shim
