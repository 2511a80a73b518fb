// Sessions that start something of their own: a command, or a connection to a port.

#include <utility>

#include "backends/kubernetes/in_pod/session.h"
#include "base/text.h"
#include "kube/remote_port.h"

namespace berth::backends::kubernetes {
namespace {

// For a shell to come back to its prompt.
constexpr Duration kKeyInterval = std::chrono::milliseconds(300);
constexpr Duration kSilenceAfterInput = std::chrono::seconds(10);
// Any reader holds a flood of output up a little.
constexpr Duration kHarmlessPauses = std::chrono::seconds(1);
constexpr std::string_view kDoubtfulEnd =
    "berth: Kubernetes may have dropped the end of this output, and the exit code, as they were "
    "read slowly. That happens only with -i: leave it out, or write the output to a file in the "
    "job\n";

std::vector<std::string> RawWords(const v1::SessionRequest::Exec& exec) {
  std::vector<std::string> words;
  for (const std::string& word : exec.command()) words.push_back(RestoreRawBytes(word));
  return words;
}

class ExecSession final : public Session {
 public:
  ExecSession(Setting given, const v1::SessionRequest::Exec& exec)
      : Session(std::move(given)),
        takes_input_(exec.stdin()),
        has_terminal_(exec.has_terminal()),
        command_(setting().credentials,
                 {.where = doorway().where,
                  .command = RawWords(exec),
                  .input = takes_input_ || has_terminal_,
                  .terminal = has_terminal_,
                  .on_open = [this] { OnOpen(); },
                  .on_output = [this](std::string_view data, bool error) { Say(data, error); },
                  .on_end = [this](const Result<int>& code) { OnEnd(code); }}) {
    command_.Resize(exec.terminal().rows(), exec.terminal().columns());
  }

 private:
  void OnOpen() {
    open_ = true;
    SayOpened();
    if (input_ended_) EndInputOf(command_, has_terminal_);
  }

  void OnEnd(const Result<int>& code) {
    if (code == 0 && command_.may_feign_success() && pauses_ > kHarmlessPauses) {
      Say(kDoubtfulEnd, true);
    }
    Finish(code);
  }

  void Write(std::string_view data, Task sent) override {
    takes_input_ && !input_ended_ ? command_.Write(data, std::move(sent)) : sent();
  }

  void EndInput() override {
    if (!takes_input_ || std::exchange(input_ended_, true)) return;
    if (open_) EndInputOf(command_, has_terminal_);
  }

  void Resize(const v1::Terminal& size) override { command_.Resize(size.rows(), size.columns()); }

  void SetPaused(bool paused) override {
    if (paused) paused_at_ = loop().Now();
    if (!paused) pauses_ += loop().Now() - paused_at_;
    command_.SetPaused(paused);
  }

  // Kubernetes cannot signal a command that an exec started. What is left is to type Ctrl-C and
  // Ctrl-D, which ends a shell and whatever it is waiting for.
  void HangUp() override {
    if (!has_terminal_ || !open_) return Leave();
    command_.Write("\x03", nullptr);
    typing_ = loop().After(kKeyInterval, [this] {
      command_.Write("\x04", nullptr);
      typing_ = loop().After(kKeyInterval, [this] { Leave(); });
    });
  }

  const bool takes_input_;
  const bool has_terminal_;
  bool open_ = false;
  bool input_ended_ = false;
  Time paused_at_;
  Duration pauses_{};
  Subscription typing_;
  kube::RemoteCommand command_;
};

class PortSession final : public Session {
 public:
  PortSession(Setting given, uint32_t port)
      : Session(std::move(given)),
        port_(setting().credentials, {.name_space = doorway().where.name_space,
                                      .pod = doorway().where.pod,
                                      .port = port,
                                      .on_open = [this] { SayOpened(); },
                                      .on_data = [this](std::string_view data) { OnData(data); },
                                      .on_end = [this](const Result<>& end) { OnEnd(end); }}) {}

 private:
  void OnData(std::string_view data) {
    Say(data);
    if (closing_) CloseOnceSilent();
  }

  void OnEnd(const Result<>& end) { Finish(end ? Result<int>(0) : std::unexpected(end.error())); }

  void Write(std::string_view data, Task sent) override { port_.Write(data, std::move(sent)); }
  void SetPaused(bool paused) override { port_.SetPaused(paused); }

  // The listener cannot be told. An answer may still come, but so may nothing, for ever.
  void EndInput() override {
    port_.Write("", [this] { CloseOnceSilent(); });
  }

  void CloseOnceSilent() {
    closing_ =
        loop().After(kSilenceAfterInput, [this] { paused() ? CloseOnceSilent() : Finish(0); });
  }

  Subscription closing_;
  kube::RemotePort port_;
};

}  // namespace

std::unique_ptr<Session> OpenExec(Session::Setting setting, const v1::SessionRequest::Exec& exec) {
  return std::make_unique<ExecSession>(std::move(setting), exec);
}

std::unique_ptr<Session> OpenPort(Session::Setting setting, uint32_t port) {
  return std::make_unique<PortSession>(std::move(setting), port);
}

}  // namespace berth::backends::kubernetes
