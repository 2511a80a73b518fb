#include "shim/gang/step.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "shim/codec.h"
#include "shim/gang/posix.h"
#include "shim/gang/step_orders.h"
#include "shim/gang/task_output.h"
#include "shim/processes.h"
#include "shim/slurm/naming.h"
#include "shim/slurm/pmi.h"

namespace berth::shim {
namespace {

// As ssh exits when its connection fails.
constexpr int kLostNodeCode = 255;
constexpr std::chrono::seconds kWaitingRemark(5);

Steady::time_point After(int64_t seconds) {
  constexpr int64_t kCentury = int64_t{100} * 365 * 86400;
  if (seconds == 0) return Steady::time_point::max();
  return Steady::now() + std::chrono::seconds(std::min(seconds, kCentury));
}

Outcome<Grant> AwaitGrant(std::string_view speaker, const StepPlan& plan, Wire& leader) {
  leader.Send(Packet::Kind::kWish, 0, Pack(plan.wish));
  const Steady::time_point limit = After(plan.queue_seconds);
  Steady::time_point remark_time = After(plan.quiet ? 0 : kWaitingRemark.count());
  while (!leader.closed()) {
    Interests interests;
    leader.Watch(interests);
    interests.WakeAt(std::min(limit, remark_time));
    interests.Wait();
    leader.Pump(interests);
    const std::optional<Packet> packet = leader.Receive();
    if (auto grant = packet ? Unpacked<Grant>(packet->data) : std::nullopt)
      return *std::move(grant);
    if (Steady::now() >= limit) return Failure("other steps have the CPUs or GPUs that it needs");
    if (Steady::now() < remark_time) continue;
    remark_time = Steady::time_point::max();
    if (leader.trusted())
      Say(speaker, {"waiting for other steps to end; with --overlap it would not"});
  }
  return Failure("cannot reach the job's first replica");
}

Numbers NodeOfEachTask(const std::vector<StepOrder>& orders, uint32_t tasks) {
  Numbers nodes(tasks);
  for (uint32_t node = 0; node < orders.size(); ++node) {
    for (const TaskOrder& task : orders[node].tasks) nodes[task.id] = node;
  }
  return nodes;
}

class StepDriver {
 public:
  StepDriver(std::string_view speaker, const Briefing& briefing, const StepPlan& plan, Wire& leader,
             const Grant& grant, const std::vector<StepOrder>& orders)
      : speaker_(speaker),
        briefing_(briefing),
        plan_(plan),
        leader_(leader),
        grant_(grant),
        node_of_(NodeOfEachTask(orders, plan.wish.tasks)),
        output_(plan.wish.tasks, plan.label, plan.unbuffered),
        pmi_(node_of_) {
    for (size_t i = 0; i < orders.size(); ++i) {
      const Seat& seat = grant.seats[i];
      const std::string& address = seat.rank == 0 ? briefing.leader_address : seat.address;
      parts_.push_back({{address, seat.port, briefing.card, seat.rank, kCallPatience}});
      parts_.back().wire.Send(Packet::Kind::kOrder, 0, Pack(orders[i]));
    }
  }

  Outcome<int> Run() {
    for (uint32_t task = 0; task < node_of_.size(); ++task) {
      Outcome<> routed = Route(task, STDOUT_FILENO, plan_.output);
      if (routed)
        routed = Route(task, STDERR_FILENO, plan_.error.empty() ? plan_.output : plan_.error);
      if (!routed) return Failure(routed.error());
    }
    if (plan_.input == "all" || ParseCount(plan_.input)) {
      input_ = Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
    } else if (plan_.input != "none") {
      input_ = Descriptor(open(plan_.input.c_str(), O_RDONLY | O_CLOEXEC));
      if (!input_) return Cannot("read", plan_.input);
    }
    if (!input_) SendAll(Packet::Kind::kInput, 0);
    while (!std::ranges::all_of(parts_, &Part::done)) Step();
    for (uint32_t task = 0; task < node_of_.size(); ++task) output_.Flush(task);
    return exit_code_;
  }

 private:
  struct Part {
    Wire wire;
    bool done = false;
    bool owes_receipt = false;
  };

  const std::string& NodeName(size_t node) const {
    return briefing_.names[grant_.seats[node].rank];
  }

  Outcome<> Route(uint32_t task, int stream, const std::string& where) {
    const std::optional<uint32_t> only = ParseCount(where);
    if (where == "all" || only == task) output_.Route(task, stream, stream);
    if (where == "all" || where == "none" || only) return {};
    const Writer writer{NodeName(node_of_[task]), grant_.step, node_of_[task], task};
    const Outcome<int> fd =
        output_.Open(ExpandFileName(where, briefing_.card, writer), plan_.append);
    if (!fd) return Failure(fd.error());
    output_.Route(task, stream, *fd);
    return {};
  }

  void SendAll(Packet::Kind kind, uint32_t number, std::string_view data = "") {
    for (Part& part : parts_) {
      if (part.done) continue;
      part.wire.Send(kind, number, data);
      part.owes_receipt |= kind == Packet::Kind::kInput;
    }
  }

  void Step() {
    while (const std::optional<Packet> packet = leader_.Receive()) {
      SendAll(Packet::Kind::kSignal, packet->number);
    }
    Interests interests;
    leader_.Watch(interests);
    interests.Add(signals_.fd(), POLLIN);
    interests.WakeAt(std::min(time_limit_, wait_limit_));
    if (std::ranges::none_of(parts_, &Part::owes_receipt)) interests.Add(input_.get(), POLLIN);
    for (const Part& part : parts_) {
      if (!part.done) part.wire.Watch(interests);
    }
    interests.Wait();
    leader_.Pump(interests);
    if (interests.Ready(input_.get())) {
      const std::string data = ReadSome(input_);
      if (!data.empty() || !input_) SendAll(Packet::Kind::kInput, 0, data);
    }
    while (const auto signal = signals_.Next()) OnSignal(*signal);
    if (Steady::now() >= time_limit_) End(SIGTERM, "its time is up");
    if (Steady::now() >= wait_limit_) End(SIGKILL, "--wait is over since the first task ended");
    for (size_t node = 0; node < parts_.size(); ++node) {
      if (!parts_[node].done) Listen(node, interests);
    }
  }

  void OnSignal(const signalfd_siginfo& received) {
    const int signal = static_cast<int>(received.ssi_signo);
    const auto sender = static_cast<pid_t>(received.ssi_pid);
    // When the whole job is stopped, the tasks get it from their own replicas.
    if (signal == SIGTERM &&
        (sender == 0 || sender == briefing_.pid || sender == briefing_.parent)) {
      ending_ = true;
      return;
    }
    for (const int passed :
         {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTERM, SIGALRM, SIGCONT}) {
      if (signal == passed) SendAll(Packet::Kind::kSignal, signal);
    }
  }

  void Listen(size_t node, const Interests& interests) {
    Part& part = parts_[node];
    part.wire.Pump(interests);
    while (const std::optional<Packet> packet = part.wire.Receive()) {
      if (packet->kind == Packet::Kind::kTaken) part.owes_receipt = false;
      part.done |= packet->kind == Packet::Kind::kDone;
      if (packet->number < node_of_.size()) OnTaskPacket(*packet);
    }
    if (part.wire.closed() && !std::exchange(part.done, true)) {
      exit_code_ = kLostNodeCode;
      End(SIGTERM, (part.wire.trusted() ? "lost the tasks on " : "cannot reach ") + NodeName(node));
    }
    if (!part.done) return;
    part.owes_receipt = false;
    part.wire = {Descriptor(), Wire::Side::kCaller, briefing_.card, 0};
  }

  void OnTaskPacket(const Packet& packet) {
    const uint32_t task = packet.number;
    if (packet.kind == Packet::Kind::kOut || packet.kind == Packet::Kind::kErr) {
      const int stream = packet.kind == Packet::Kind::kOut ? STDOUT_FILENO : STDERR_FILENO;
      if (output_.Write(task, stream, packet.data)) return;
      // As in `srun yes | head`.
      if (errno == EPIPE) return End(SIGTERM, "");
      exit_code_ = std::max(exit_code_, 1);
      End(SIGTERM, Cannot("write the output of task", Decimal(task)).error());
    } else if (packet.kind == Packet::Kind::kPmi) {
      for (const PmiServer::Reply& reply : pmi_.Feed(task, packet.data)) {
        reply.task == PmiServer::kEveryTask
            ? SendAll(Packet::Kind::kPmi, reply.task, reply.line)
            : parts_[node_of_[task]].wire.Send(Packet::Kind::kPmi, task, reply.line);
      }
      if (!pmi_.failure().empty()) End(SIGTERM, pmi_.failure());
    } else if (packet.kind == Packet::Kind::kExit) {
      OnExit(task, static_cast<int>(ParseCount(packet.data).value_or(0)));
    }
  }

  void OnExit(uint32_t task, int status) {
    output_.Flush(task);
    exit_code_ = std::max(exit_code_, ShellCode(status));
    if (!ending_) wait_limit_ = std::min(wait_limit_, After(plan_.wait_seconds));
    if (status != 0 && plan_.wish.numbered) {
      Say(speaker_, {"error: ", NodeName(node_of_[task]), ": task ", Decimal(task), ": ",
                     WIFEXITED(status) ? "Exited with exit code " + Decimal(WEXITSTATUS(status))
                                       : strsignal(WTERMSIG(status))});
    }
    if (status != 0 && plan_.kill_on_bad_exit) End(SIGTERM, "a task has failed");
    pmi_.OnExit(task);
    if (!pmi_.failure().empty()) End(SIGTERM, pmi_.failure());
  }

  void End(int signal, const std::string& cause) {
    time_limit_ = wait_limit_ = Steady::time_point::max();
    if (std::exchange(ending_, true)) return;
    if (!cause.empty()) Say(speaker_, {"ending the step: ", cause});
    SendAll(Packet::Kind::kSignal, signal);
  }

  const std::string_view speaker_;
  const Briefing& briefing_;
  const StepPlan& plan_;
  Wire& leader_;
  const Grant& grant_;
  // By task, as places in the grant.
  const Numbers node_of_;
  const Signals signals_;
  std::vector<Part> parts_;
  TaskOutput output_;
  PmiServer pmi_;
  Descriptor input_;
  Steady::time_point time_limit_ = After(plan_.time_seconds);
  Steady::time_point wait_limit_ = Steady::time_point::max();
  bool ending_ = false;
  int exit_code_ = 0;
};

}  // namespace

Outcome<int> RunStep(std::string_view speaker, const Briefing& briefing, const StepPlan& plan) {
  AllowManyFiles();
  Wire leader = briefing.CallLeader();
  const Outcome<Grant> grant = AwaitGrant(speaker, plan, leader);
  if (!grant) return Failure(grant.error());
  const std::vector<StepOrder> orders =
      WriteOrders(briefing, plan, *grant, Variables::OfThisProcess(), CurrentFolder());
  return StepDriver(speaker, briefing, plan, leader, *grant, orders).Run();
}

}  // namespace berth::shim
