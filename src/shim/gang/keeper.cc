#include "shim/gang/keeper.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <utility>

#include "shim/gang/posix.h"
#include "shim/protocol.h"
#include "shim/terminator.h"

namespace berth::shim {
namespace {

// Beyond this much unsent output, the tasks' writes wait.
constexpr size_t kMostUnsentBytes = 256 << 10;
// Lets a process such as `tee` finish by itself after the last task has.
constexpr std::chrono::milliseconds kStepLinger(200);

struct RunningTask {
  uint32_t id = 0;
  pid_t pid = -1;
  bool ended = false;
  Streams streams;
  std::string input;
  Descriptor pmi;
  std::string pmi_replies;
};

// Takes from `pending` what `stream` has room for.
void WriteSome(const Descriptor& stream, std::string& pending) {
  if (pending.empty()) return;
  const ssize_t size = write(stream.get(), pending.data(), pending.size());
  if (size < 0 && errno != EAGAIN) pending.clear();
  if (size > 0) pending.erase(0, size);
}

class Keeper {
 public:
  Keeper(const Briefing& briefing, Wire& wire, StepOrder order)
      : briefing_(briefing),
        wire_(wire),
        order_(std::move(order)),
        terminator_(std::chrono::microseconds(briefing.card.grace_micros), nullptr) {}

  void Run() {
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    umask(order_.umask);
    for (std::string& word : order_.command) word = Localized(word);
    Variables env = briefing_.env;
    for (const std::string& change : order_.changes) env.Apply(Localized(change));
    for (const TaskOrder& task : order_.tasks) Start(task, env);
    Reap();
    while (has_children_ && (running_ > 0 || !order_.leaves_daemons)) Step();
    for (RunningTask& task : tasks_) Drain(task);
    wire_.Send(Packet::Kind::kDone);
    // Closing with unread input would discard what is still on its way out.
    while (!wire_.closed()) wire_.Await();
  }

 private:
  std::string Localized(const std::string& text) const {
    std::string local = Replaced(text, order_.gang_folder, briefing_.folder);
    if (!briefing_.card.synced) return local;
    return Replaced(local, order_.start_folder, briefing_.start_folder);
  }

  std::string GpuList(const Numbers& positions) const {
    Words ids;
    for (const uint32_t at : positions) {
      if (at < briefing_.gpus.size()) ids.push_back(briefing_.gpus[at]);
    }
    return Joined(ids, ",");
  }

  [[noreturn]] void BecomeTask(const TaskOrder& task, Variables env, int pmi) const {
    for (const std::string& change : task.changes) env.Apply(change);
    // Whatever the script has set, a task sees none but its replica's.
    if (!briefing_.gpus.empty() || briefing_.env.Find("CUDA_VISIBLE_DEVICES")) {
      env.Set("CUDA_VISIBLE_DEVICES", GpuList(task.gpus));
    }
    if (!order_.leaves_daemons) {
      env.Set("SLURM_TASK_PID", getpid());
      if (!order_.gpus.empty()) env.Set("SLURM_STEP_GPUS", GpuList(order_.gpus));
    }
    if (pmi >= 0) env.Set("PMI_FD", dup(pmi));
    if (const std::string folder = Localized(order_.folder); chdir(folder.c_str()) != 0) {
      Say(briefing_.names[briefing_.rank],
          {Cannot("enter", folder).error(), "; using ", briefing_.start_folder, " instead"});
    }
    env.Set("PWD", CurrentFolder());
    AdoptLimits(order_.limits);
    Become(order_.command, env);
  }

  void Start(const TaskOrder& order, const Variables& env) {
    RunningTask& task = tasks_.emplace_back();
    task.id = order.id;
    CommandEnds ends;
    std::array<int, 2> pmi = {-1, -1};
    const pid_t keeper = getpid();
    if (OpenPipes(true, task.streams, ends) &&
        (!order_.pmi || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pmi.data()) == 0)) {
      task.pid = fork();
    }
    task.pmi = Descriptor(pmi[0]);
    const Descriptor tasks_pmi(pmi[1]);
    if (task.pid == 0) {
      setpgid(0, 0);
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != keeper) _exit(kCannotRun);
      for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(ends[fd].get(), fd);
      BecomeTask(order, env, tasks_pmi.get());
    }
    ++running_;
    if (task.pid < 0) {
      wire_.Send(Packet::Kind::kErr, task.id, Cannot("run", order_.command[0]).error() + "\n");
      return OnEnded(task, W_EXITCODE(kCannotRun, 0));
    }
    setpgid(task.pid, task.pid);
    fcntl(task.pmi.get(), F_SETFL, O_NONBLOCK);
    if (!order.reads_input) task.streams.in = {};
  }

  void Step() {
    while (const std::optional<Packet> packet = wire_.Receive()) Obey(*packet);
    if (wire_.closed()) End({});
    Feed();
    Interests interests;
    interests.Add(signals_.fd(), POLLIN);
    interests.WakeAt(terminator_.due());
    wire_.Watch(interests);
    for (const RunningTask& task : tasks_) {
      if (!task.input.empty()) interests.Add(task.streams.in.get(), POLLOUT);
      interests.Add(task.pmi.get(), task.pmi_replies.empty() ? POLLIN : POLLIN | POLLOUT);
      if (wire_.backlog() >= kMostUnsentBytes) continue;
      interests.Add(task.streams.out.get(), POLLIN);
      interests.Add(task.streams.err.get(), POLLIN);
    }
    interests.Wait();
    for (RunningTask& task : tasks_) {
      Streams& streams = task.streams;
      if (interests.Ready(streams.out.get())) Pass(Packet::Kind::kOut, task, ReadSome(streams.out));
      if (interests.Ready(streams.err.get())) Pass(Packet::Kind::kErr, task, ReadSome(streams.err));
      if (interests.Ready(task.pmi.get())) Pass(Packet::Kind::kPmi, task, ReadSome(task.pmi));
    }
    while (const auto signal = signals_.Next()) OnSignal(*signal);
    terminator_.Act(0);
    wire_.Pump(interests);
  }

  void Obey(const Packet& packet) {
    if (packet.kind == Packet::Kind::kSignal && packet.number == SIGTERM) return End({});
    if (packet.kind == Packet::Kind::kSignal && packet.number == SIGKILL) terminator_.SkipGrace();
    if (packet.kind == Packet::Kind::kSignal) return SignalTasks(static_cast<int>(packet.number));
    const bool is_input = packet.kind == Packet::Kind::kInput;
    owes_receipt_ |= is_input;
    for (RunningTask& task : tasks_) {
      if (is_input) task.input += packet.data;
      if (is_input && packet.data.empty()) task.streams.in = {};
      if (packet.kind == Packet::Kind::kPmi && (packet.number == task.id || packet.number == ~0U)) {
        task.pmi_replies += packet.data;
      }
    }
  }

  void Feed() {
    bool all_taken = true;
    for (RunningTask& task : tasks_) {
      WriteSome(task.pmi, task.pmi_replies);
      WriteSome(task.streams.in, task.input);
      all_taken = all_taken && task.input.empty();
    }
    if (all_taken && std::exchange(owes_receipt_, false)) wire_.Send(Packet::Kind::kTaken);
  }

  void Pass(Packet::Kind kind, const RunningTask& task, const std::string& data) {
    if (!data.empty()) wire_.Send(kind, task.id, data);
  }

  // What is there now. Whatever the task has left running may write on.
  void Drain(RunningTask& task) {
    Descriptor out = task.streams.out.Duplicate();
    Descriptor err = task.streams.err.Duplicate();
    Pass(Packet::Kind::kOut, task, ReadRest(out));
    Pass(Packet::Kind::kErr, task, ReadRest(err));
    Pass(Packet::Kind::kPmi, task, ReadRest(task.pmi));
  }

  void OnSignal(const signalfd_siginfo& signal) {
    if (signal.ssi_signo == SIGCHLD) Reap();
    // The whole replica is being stopped, so the tasks have had theirs.
    if (signal.ssi_signo == SIGTERM) terminator_.BeginGrace();
    if (std::cmp_equal(signal.ssi_signo, SIGRTMIN) && !briefing_.card.warn_script) {
      SignalTasks(signal.ssi_int);
    }
  }

  void SignalTasks(int signal) const {
    for (const RunningTask& task : tasks_) {
      if (!task.ended) kill(-task.pid, signal);
    }
  }

  void Reap() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
      for (RunningTask& task : tasks_) {
        if (task.pid == pid && !task.ended) OnEnded(task, status);
      }
    }
    has_children_ = pid == 0;
    if (running_ == 0) End(kStepLinger);
  }

  void OnEnded(RunningTask& task, int status) {
    task.ended = true;
    task.streams.in = {};
    --running_;
    Drain(task);
    wire_.Send(Packet::Kind::kExit, task.id, Decimal(status));
  }

  void End(Steady::duration delay) {
    if (!terminator_.begun() && (running_ > 0 || !order_.leaves_daemons)) terminator_.Begin(delay);
  }

  const Briefing& briefing_;
  Wire& wire_;
  StepOrder order_;
  const Signals signals_;
  Terminator terminator_;
  std::list<RunningTask> tasks_;
  size_t running_ = 0;
  bool has_children_ = false;
  bool owes_receipt_ = false;
};

}  // namespace

void KeepStep(const Briefing& briefing, Wire& wire, StepOrder order) {
  Keeper(briefing, wire, std::move(order)).Run();
}

}  // namespace berth::shim
