#include "shim/gang/member.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <list>
#include <utility>

#include "shim/codec.h"
#include "shim/gang/address.h"
#include "shim/gang/furnishing.h"
#include "shim/gang/keeper.h"
#include "shim/gang/posix.h"
#include "shim/gang/steward.h"
#include "shim/processes.h"
#include "shim/protocol.h"
#include "shim/slurm/hostlist.h"
#include "shim/slurm/naming.h"
#include "shim/terminator.h"
#include "shim/warning.h"

namespace berth::shim {
namespace {

// The oldest of more is hung up on. If it was of the gang, it calls again.
constexpr size_t kMostStrangers = 256;
constexpr int kMostAcceptsAtOnce = 64;
constexpr std::chrono::milliseconds kCommandLinger(200);
constexpr std::chrono::seconds kJoinPatience(2);
constexpr std::chrono::milliseconds kResolvePause(250);
// Replicas start far apart if one has an image to pull.
constexpr std::chrono::seconds kGatheringRemark(30);
constexpr std::chrono::minutes kGatheringLimit(30);
// Lets the caller of `scontrol requeue` see it succeed.
constexpr std::chrono::seconds kRequeuePause(1);

class Member {
 public:
  Member(Briefing& briefing, Descriptor listener, Descriptor room)
      : briefing_(briefing),
        card_(briefing.card),
        listener_(std::move(listener)),
        room_(std::move(room)),
        terminator_(std::chrono::microseconds(card_.grace_micros), nullptr) {
    if (briefing.rank == 0) steward_.emplace(briefing);
  }

  int Run() {
    while (!exit_code_ || has_children_) {
      steward_ ? Lead() : Follow();
      if (!exit_code_ || has_children_) Step();
    }
    if (requeues_) return card_.requeue_code;
    if (!card_.slurm || *exit_code_ != card_.requeue_code) return *exit_code_;
    Say("berth", {"the script's exit code, ", Decimal(*exit_code_),
                  ", stands for `scontrol requeue`, and so is reported as 1"});
    return 1;
  }

 private:
  void Lead() {
    if (command_ != 0 || exit_code_) return;
    const Steady::duration waited = Steady::now() - start_time_;
    if (steward_->complete()) {
      if (!card_.in_pod) briefing_.hostnames = steward_->ShareHostnames();
      const Outcome<pid_t> started = StartCommand(briefing_);
      if (!started) return Fail(started.error());
      command_ = *started;
      has_children_ = true;
    } else if (waited >= kGatheringLimit) {
      Fail("giving up on " + FoldHostlist(steward_->Missing()));
    } else if (waited >= kGatheringRemark && !std::exchange(remarked_, true)) {
      Say("berth", {"still waiting for ", FoldHostlist(steward_->Missing()), " to reach port ",
                    Decimal(card_.port), " of ", card_.hosts[0]});
    }
  }

  void Follow() {
    if (joined_ || exit_code_) return;
    if (leader_ && leader_->trusted()) {
      const std::string& host = card_.hosts[briefing_.rank];
      const Seat own{.rank = briefing_.rank,
                     .address = IsNumericAddress(host) ? host : OwnAddress(leader_->fd()),
                     .port = OwnPort(listener_.get()),
                     .hostname = OwnHostname()};
      leader_->Send(Packet::Kind::kJoin, 0, Pack(own));
      joined_ = true;
      return;
    }
    if (leader_ && !leader_->closed()) return;
    leader_.reset();
    const std::optional<std::string> address = Resolve(card_.hosts[0]);
    if (Steady::now() - start_time_ >= kGatheringRemark && !std::exchange(remarked_, true)) {
      Say("berth",
          {address ? "no answer yet from " : "neither /etc/hosts nor DNS knows ", card_.hosts[0]});
    }
    if (!address) return;
    briefing_.leader_address = *address;
    leader_.emplace(*address, card_.port, card_, 0, kJoinPatience);
  }

  void Fail(const std::string& message) {
    Say("berth", {message});
    exit_code_ = kCannotRun;
  }

  void Step() {
    Interests interests;
    for (const int fd : {signals_.fd(), listener_.get(), room_.get()}) interests.Add(fd, POLLIN);
    interests.WakeAt(std::min(terminator_.due(), stop_time_));
    if (steward_ ? command_ == 0 : !joined_) interests.WakeAt(Steady::now() + kResolvePause);
    if (steward_) steward_->Watch(interests);
    if (leader_) leader_->Watch(interests);
    for (const Wire& caller : callers_) caller.Watch(interests);
    interests.Wait();

    if (steward_) steward_->Pump(interests);
    if (leader_) HearLeader(*leader_, interests);
    callers_.remove_if([&](Wire& caller) { return Hear(caller, interests); });
    if (interests.Ready(listener_.get())) Accept();
    if (interests.Ready(room_.get())) Brief(room_.get(), briefing_);
    while (const auto signal = signals_.Next()) OnSignal(*signal);
    if (Steady::now() >= stop_time_) Stop();
    terminator_.Act(0);
  }

  void HearLeader(Wire& leader, const Interests& interests) {
    leader.Pump(interests);
    while (const std::optional<Packet> packet = leader.Receive()) {
      if (packet->kind == Packet::Kind::kJoin) briefing_.hostnames = Pieces(packet->data, "\n");
      if (packet->kind == Packet::Kind::kStop) Stop();
    }
  }

  void Accept() {
    for (int i = 0; i < kMostAcceptsAtOnce; ++i) {
      Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (!socket) break;
      callers_.emplace_back(std::move(socket), Wire::Side::kListener, card_, briefing_.rank);
    }
    for (auto each = callers_.begin();
         callers_.size() > kMostStrangers && each != callers_.end();) {
      each = each->trusted() ? std::next(each) : callers_.erase(each);
    }
  }

  // Returns whether the caller has been dealt with.
  bool Hear(Wire& caller, const Interests& interests) {
    caller.Pump(interests);
    const std::optional<Packet> first = caller.Receive();
    if (!first) return caller.closed();
    if (first->kind == Packet::Kind::kOrder) {
      StartKeeper(caller, first->data);
    } else if (first->kind == Packet::Kind::kRequeue || first->kind == Packet::Kind::kCancel) {
      requeues_ |= first->kind == Packet::Kind::kRequeue && card_.requeue;
      stop_time_ = std::min(stop_time_, Steady::now() + kRequeuePause);
      caller.Send(Packet::Kind::kDone);
      return false;
    } else if (first->kind == Packet::Kind::kSignalScript) {
      if (command_ != 0 && !exit_code_) kill(command_, static_cast<int>(first->number));
      caller.Send(Packet::Kind::kDone);
      return false;
    } else if (steward_ && first->kind == Packet::Kind::kSignalSteps) {
      steward_->SignalSteps(first->number);
      caller.Send(Packet::Kind::kDone);
      return false;
    } else if (steward_) {
      steward_->Admit(std::move(caller), *first);
    }
    return true;
  }

  void StartKeeper(Wire& caller, const std::string& bytes) {
    std::optional<StepOrder> order = Unpacked<StepOrder>(bytes);
    if (!order || order->command.empty()) return;
    const pid_t pid = fork();
    has_children_ |= pid > 0;
    if (pid != 0) return;
    CloseAllBut(caller.fd());
    KeepStep(briefing_, caller, *std::move(order));
    _exit(0);
  }

  void OnSignal(const signalfd_siginfo& signal) {
    if (signal.ssi_signo == SIGCHLD) Reap();
    const bool runs = command_ != 0 && !exit_code_;
    if (std::cmp_equal(signal.ssi_signo, SIGRTMIN) && card_.warn_script && runs) {
      kill(command_, signal.ssi_int);
    }
    if (signal.ssi_signo != SIGTERM) return;
    // On a machine, every process of the replica has been sent it.
    if (!card_.in_pod) terminator_.BeginGrace();
    if (!terminator_.begun()) terminator_.Begin({});
    if (!runs) exit_code_ = exit_code_.value_or(128 + SIGTERM);
  }

  void Reap() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
      if (pid == command_ && !exit_code_) exit_code_ = ShellCode(status);
    }
    has_children_ = pid == 0;
    if (exit_code_ && !terminator_.begun()) {
      stop_time_ = std::min(stop_time_, Steady::now() + kCommandLinger);
    }
  }

  // Ends the processes of all replicas. The other shims stay until they are stopped, or their end
  // would be taken for a failure.
  void Stop() {
    stop_time_ = Steady::time_point::max();
    if (terminator_.begun()) return;
    terminator_.Begin({});
    if (steward_) steward_->StopOthers();
  }

  Briefing& briefing_;
  const Card& card_;
  const Descriptor listener_;
  const Descriptor room_;
  const Signals signals_;
  const Steady::time_point start_time_ = Steady::now();
  Terminator terminator_;
  Steady::time_point stop_time_ = Steady::time_point::max();
  // Those that have not said what they want.
  std::list<Wire> callers_;
  bool has_children_ = false;
  bool remarked_ = false;
  std::optional<int> exit_code_;

  // On replica 0.
  std::optional<Steward> steward_;
  pid_t command_ = 0;
  bool requeues_ = false;

  // On the others.
  std::optional<Wire> leader_;
  bool joined_ = false;
};

Outcome<int> SetUpMember(const std::string& program, std::span<const std::string> words) {
  std::optional<Card> card = Unpacked<Card>(Contents(words[0]));
  unlink(words[0].c_str());
  const auto rank = ParseCount(words[2]);
  if (!card || card->version != Card::kVersion || !rank || *rank >= card->replicas()) {
    return Failure(Quoted(words[0]) + " is not from a berthd of this version");
  }
  Briefing briefing{.card = *std::move(card),
                    .rank = *rank,
                    .leader_address = "127.0.0.1",
                    .folder = words[1],
                    .start_folder = CurrentFolder(),
                    .command = Words(words.begin() + 3, words.end()),
                    .pid = getpid(),
                    .parent = getppid()};
  Card& own = briefing.card;
  if (own.submit_folder.empty()) own.submit_folder = briefing.start_folder;
  briefing.names = NodeNames(own, Contents("/etc/resolv.conf"));
  if (const Outcome<> done = Furnish(briefing, program); !done) return Failure(done.error());
  const uint32_t port = *rank == 0 ? own.port : 0;
  Descriptor listener = ListenOn(port, own.hosts[0] == "localhost" || own.replicas() == 1);
  if (!listener) return Cannot("listen on port", Decimal(port));
  Descriptor room = OpenBriefingRoom(briefing.folder);
  if (!room) return Cannot("listen in", briefing.folder);
  if (own.slurm) prctl(PR_SET_NAME, kWarningRelay);
  return Member(briefing, std::move(listener), std::move(room)).Run();
}

}  // namespace

int RunMember(const std::string& program, std::span<const std::string> words) {
  prctl(PR_SET_DUMPABLE, 0);  // so that the same user's other processes cannot read the secret
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  AllowManyFiles();
  const Outcome<int> exit_code = SetUpMember(program, words);
  if (!exit_code) Say("berth", {exit_code.error()});
  return exit_code.value_or(kCannotRun);
}

}  // namespace berth::shim
