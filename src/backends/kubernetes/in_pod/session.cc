#include "backends/kubernetes/in_pod/session.h"

#include <utility>

namespace berth::backends::kubernetes {
namespace {

constexpr size_t kMaxPieceBytes = 64 << 10;
// Streams end with their container, unless its node is gone.
constexpr Duration kSilenceAfterEnd = std::chrono::seconds(3);
constexpr std::string_view kEndOfFileKey = "\x04";

}  // namespace

Session::Session(Setting setting) : setting_(std::move(setting)) {
  watcher_ = doorway().watchers.Add(
      [this] { noticing_ = loop().After(Duration::zero(), [this] { OnReplicaChanged(); }); });
  doorway().Notify();
}

void Session::OnInput(const v1::SessionInput& input) {
  if (finished_ || closed_) return;
  if (input.has_data()) {
    Write(input.data(), [this, size = input.data().size()] {
      internal::SessionEvent event;
      event.set_taken(size);
      if (!finished_) Emit(std::move(event));
    });
  } else if (input.has_end()) {
    EndInput();
  } else if (input.has_resize()) {
    Resize(input.resize());
  }
}

void Session::OnTaken(uint64_t bytes) {
  untaken_bytes_ -= std::min(bytes, untaken_bytes_);
  Flush();
}

void Session::Close() {
  if (std::exchange(closed_, true)) return;
  outbox_.clear();
  if (finished_) return Leave();
  Flush();
  HangUp();
}

void Session::OnReplicaChanged() {
  if (doorway().end && !silence_) AwaitSilence();
}

void Session::AwaitSilence() {
  heard_ = false;
  silence_ =
      loop().After(kSilenceAfterEnd, [this] { heard_ || paused() ? AwaitSilence() : OnSilent(); });
}

void Session::OnSilent() { Finish(Fail(ErrorCode::kUnavailable, "the replica has ended")); }

void Session::SayOpened() {
  if (std::exchange(opened_, true)) return;
  v1::SessionOutput output;
  output.set_opened(true);
  Queue(std::move(output));
}

void Session::Say(std::string_view data, bool is_error) {
  heard_ = true;
  for (size_t at = 0; at < data.size(); at += kMaxPieceBytes) {
    v1::SessionOutput output;
    *(is_error ? output.mutable_err() : output.mutable_out()) = data.substr(at, kMaxPieceBytes);
    Queue(std::move(output));
  }
}

void Session::Queue(v1::SessionOutput output) {
  if (finished_ || closed_) return;
  *outbox_.emplace_back().mutable_output() = std::move(output);
  Flush();
}

void Session::Finish(const Result<int>& exit_code) {
  if (closed_) return Leave();
  if (exit_code) SayOpened();
  if (std::exchange(finished_, true)) return;
  internal::SessionEvent& last = outbox_.emplace_back();
  exit_code ? last.mutable_output()->set_exit_code(*exit_code)
            : last.set_failure(exit_code.error().message);
  Flush();
}

void Session::Flush() {
  for (; !outbox_.empty() && untaken_bytes_ < control::kSessionWindow; outbox_.pop_front()) {
    const v1::SessionOutput& output = outbox_.front().output();
    untaken_bytes_ += output.out().size() + output.err().size();
    Emit(std::move(outbox_.front()));
  }
  if (finished_ && outbox_.empty()) return Leave();
  if (std::exchange(was_paused_, paused()) != paused()) SetPaused(paused());
}

void Session::Emit(internal::SessionEvent event) const {
  if (closed_) return;
  internal::Event whole;
  event.set_id(setting_.id);
  *whole.mutable_session() = std::move(event);
  setting_.emit(whole);
}

// A runtime takes the end of a terminal's input for a hang-up, and drops the rest of its output.
void Session::EndInputOf(kube::RemoteCommand& command, bool has_terminal) {
  if (has_terminal) return command.Write(kEndOfFileKey, nullptr);
  if (command.EndInput()) return;
  Say("berth: the command cannot be told that its input has ended; that needs Kubernetes 1.30\n",
      true);
}

}  // namespace berth::backends::kubernetes
