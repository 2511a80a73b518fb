// Sessions into the replica's own command. Kubernetes passes on only what is written after the
// attach, and no exit code. So the log supplies what came before, and the pod's status the code.

#include <optional>
#include <utility>

#include "backends/kubernetes/in_pod/replay.h"
#include "backends/kubernetes/in_pod/session.h"
#include "kube/log_follower.h"

namespace berth::backends::kubernetes {
namespace {

using internal::Ended;

// An attach fails if the command has ended, which its kubelet may take this long to report.
constexpr Duration kEndReportDelay = std::chrono::seconds(15);
constexpr Duration kReplayPatience = std::chrono::seconds(10);
constexpr Duration kRedrawDelay = std::chrono::milliseconds(50);
constexpr int kReplayedLines = 1000;
constexpr int kReplayedBytes = 4 << 20;
constexpr size_t kMaxHeldBytes = 1 << 20;
constexpr int kExitSignalBase = 128;

Result<int> ExitCodeOf(const Ended& end) {
  if (end.cause() != Ended::LOST && end.cause() != Ended::START_FAILED) {
    if (end.has_signal()) return kExitSignalBase + end.signal();
    if (end.has_exit_code()) return end.exit_code();
  }
  return Fail(ErrorCode::kUnavailable, "the replica has ended{}{}",
              end.message().empty() ? "" : ": ", end.message());
}

// Joins the command once it has started, and ends with it.
class AttachSession : public Session {
 public:
  explicit AttachSession(Setting given)
      : Session(std::move(given)), is_first_(!std::exchange(doorway().was_attached, true)) {
    ++doorway().attached;
  }

  ~AttachSession() override {
    --doorway().attached;
    if (doorway().on_detached) doorway().on_detached();
  }

 protected:
  virtual void OnOpen() = 0;
  virtual void OnOutput(std::string_view /*data*/) {}
  // The replica has ended: says what is left of its output, then calls Conclude.
  virtual void Drain() = 0;

  void Conclude() { Finish(ExitCodeOf(*doorway().end)); }
  bool is_first() const { return is_first_; }

  std::optional<kube::RemoteCommand> command;

 private:
  void OnReplicaChanged() override {
    if (!doorway().end) {
      if (doorway().started && !command) Join();
    } else if (!doorway().started) {
      Conclude();
    } else if (command && !detached_) {
      // A terminal's last output may still be on its way.
      doorway().has_terminal ? Session::OnReplicaChanged() : OnDetached(0);
    } else if (!std::exchange(draining_, true)) {
      doubt_.reset();
      SayOpened();
      Drain();
    }
  }

  void OnSilent() override { OnDetached(0); }

  void Join() {
    const auto on_open = [this] {
      open_ = true;
      SayOpened();
      OnOpen();
      if (input_ended_) EndInputOf(*command, doorway().has_terminal);
    };
    command.emplace(setting().credentials,
                    kube::RemoteCommand::Options{
                        .where = doorway().where,
                        .input = true,
                        .output = doorway().has_terminal,
                        .terminal = doorway().has_terminal,
                        .on_open = on_open,
                        .on_output = [this](std::string_view data, bool) { OnOutput(data); },
                        .on_end = [this](const Result<int>& end) { OnDetached(end); }});
    for (auto& [data, sent] : std::exchange(early_input_, {}))
      command->Write(data, std::move(sent));
  }

  void OnDetached(const Result<int>& end) {
    detached_ = true;
    if (doorway().end) return OnReplicaChanged();
    if (end && !doorway().has_terminal) return;  // only its input has ended
    const Error error = end ? Error{ErrorCode::kUnavailable, "its node hung up"} : end.error();
    doubt_ = loop().After(error.code == ErrorCode::kDenied ? Duration::zero() : kEndReportDelay,
                          [this, error] { Finish(std::unexpected(error)); });
  }

  void Write(std::string_view data, Task sent) override {
    if (command) return command->Write(data, std::move(sent));
    early_input_.emplace_back(data, std::move(sent));
  }

  void EndInput() override {
    if (!std::exchange(input_ended_, true) && open_) EndInputOf(*command, doorway().has_terminal);
  }

  const bool is_first_;
  std::vector<std::pair<std::string, Task>> early_input_;
  bool open_ = false;
  bool input_ended_ = false;
  bool detached_ = false;
  bool draining_ = false;
  Subscription doubt_;
};

// Without a terminal all output comes from the log, which has each byte exactly once.
class PipeAttach final : public AttachSession {
 public:
  using AttachSession::AttachSession;

 private:
  void OnOpen() override { Follow(); }

  void Drain() override {
    Follow();
    log_->Finish(kReplayPatience, [this](const std::string& problem) {
      if (problem.empty() || !ExitCodeOf(*doorway().end)) return Conclude();
      Finish(Fail(ErrorCode::kUnavailable, "its last output could not be fetched: {}", problem));
    });
  }

  void Follow() {
    if (log_) return;
    const auto on_output = [this](const std::string& data, std::string cursor) {
      cursor_ = std::move(cursor);
      Say(data);
      SetPaused(paused());
    };
    const kube::ContainerName& where = doorway().where;
    log_.emplace(setting().client,
                 kube::LogFollower::Options{.name_space = where.name_space,
                                            .pod = where.pod,
                                            .container = where.container,
                                            .cursor = is_first() ? "" : doorway().cursor,
                                            .on_output = on_output});
  }

  void SetPaused(bool paused) override {
    if (log_ && !paused) log_->Confirm(cursor_);
  }

  std::optional<kube::LogFollower> log_;
  std::string cursor_;
};

// The log has whole lines only, so a terminal's output must come live. A prompt that was written
// before is in neither. Shells write it again when the terminal gets its size, so that comes last.
class TerminalAttach final : public AttachSession {
 public:
  TerminalAttach(Setting given, v1::Terminal size)
      : AttachSession(std::move(given)), size_(std::move(size)) {}

 private:
  void OnOpen() override {
    if (!is_first()) return GoLive();
    Replay([this] { GoLive(); });
  }

  void OnOutput(std::string_view data) override {
    has_live_output_ = true;
    if (live_) return Say(data);
    held_ += data;
    SetPaused(paused());
  }

  void GoLive() {
    live_ = true;
    Say(std::string_view(held_).substr(Overlap(replayed_, held_)));
    held_.clear();
    SetPaused(paused());
    // Only a change makes a shell draw, and it may have guessed the size.
    if (command) command->Resize(size_.rows(), size_.columns() + 1);
    resizing_ = loop().After(kRedrawDelay, [this] { Resize(size_); });
  }

  void Drain() override {
    const bool log_has_more = is_first() && (!live_ || !has_live_output_);
    if (!log_has_more) return Conclude();
    Replay([this] {
      GoLive();
      Conclude();
    });
  }

  // Says what the log has beyond what was replayed before.
  void Replay(Task done) {
    const kube::ContainerName& where = doorway().where;
    reading_ = setting().client.Send(
        {.path = fmt::format("{}/log?container={}&tailLines={}&limitBytes={}",
                             kube::CorePath(where.name_space, "pods", where.pod), where.container,
                             kReplayedLines, kReplayedBytes)},
        [this, done = std::move(done)](const Result<kube::Response>& response) {
          if (response && response->ok()) {
            std::string log = WithTerminalLineEnds(response->body);
            Say(std::string_view(log).substr(log.starts_with(replayed_) ? replayed_.size()
                                                                        : Overlap(replayed_, log)));
            replayed_ = std::move(log);
          } else {
            Say(fmt::format("berth: its earlier output could not be fetched: {}\r\n",
                            kube::FailureMessage(response)));
          }
          done();
        });
  }

  void Resize(const v1::Terminal& size) override {
    size_ = size;
    if (live_ && command) command->Resize(size.rows(), size.columns());
  }

  void SetPaused(bool paused) override {
    if (command) command->SetPaused(paused || held_.size() > kMaxHeldBytes);
  }

  v1::Terminal size_;
  bool live_ = false;
  bool has_live_output_ = false;
  std::string held_;
  std::string replayed_;
  kube::Call reading_;
  Subscription resizing_;
};

}  // namespace

std::unique_ptr<Session> OpenAttach(Session::Setting setting, const v1::Terminal& size) {
  if (!setting.doorway->has_terminal) return std::make_unique<PipeAttach>(std::move(setting));
  return std::make_unique<TerminalAttach>(std::move(setting), size);
}

}  // namespace berth::backends::kubernetes
