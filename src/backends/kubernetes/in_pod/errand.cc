#include "backends/kubernetes/in_pod/errand.h"

#include <fcntl.h>
#include <unistd.h>

#include <tuple>
#include <utility>

#include "backends/kubernetes/in_pod/outfit.h"
#include "base/text.h"

namespace berth::backends::kubernetes {
namespace {

// So that a dead node does not keep its turn.
constexpr Duration kStallTimeout = std::chrono::minutes(2);
constexpr size_t kPieceBytes = 128 << 10;
constexpr size_t kMaxComplaintBytes = 1000;

}  // namespace

Errand::Errand(kube::Credentials& credentials, Turnstile& turns, Options options)
    : credentials_(credentials), options_(std::move(options)) {
  timer_ = credentials_.loop().After(options_.delay,
                                     [this, &turns] { turn_ = turns.Queue([this] { Run(); }); });
}

void Errand::Run() {
  if (options_.input) {
    input_ = Fd(open(options_.input->c_str(), O_RDONLY | O_CLOEXEC));
    if (!input_) return Finish(SystemError("open " + *options_.input));
  }
  std::vector<std::string> words = options_.arguments;
  words.insert(words.begin(), kShimProgram);
  const auto on_output = [this](std::string_view data, bool is_error) {
    if (is_error) complaint_ += data.substr(0, kMaxComplaintBytes - complaint_.size());
  };
  command_.emplace(credentials_, kube::RemoteCommand::Options{
                                     .where = options_.where,
                                     .command = std::move(words),
                                     .input = static_cast<bool>(input_),
                                     .on_open = [this] { Feed(); },
                                     .on_output = on_output,
                                     .on_end = [this](const Result<int>& code) { OnEnd(code); }});
}

void Errand::Feed() {
  ExpectProgress();
  if (!input_) return;
  std::string piece(kPieceBytes, '\0');
  const ssize_t size = read(input_.get(), piece.data(), piece.size());
  if (size < 0) return Finish(SystemError("read " + *options_.input));
  // The shim needs no end of input, except to notice that an archive is cut short.
  if (size == 0) {
    std::ignore = command_->EndInput();
    return;
  }
  piece.resize(size);
  command_->Write(piece, [this] { Feed(); });
}

void Errand::ExpectProgress() {
  timer_ = credentials_.loop().After(
      kStallTimeout, [this] { Finish(Fail(ErrorCode::kUnavailable, "its node does not answer")); });
}

void Errand::OnEnd(const Result<int>& exit_code) {
  if (!exit_code) return Finish(std::unexpected(exit_code.error()));
  if (*exit_code == 0) return Finish({});
  const std::string complaint = Printable(Trim(complaint_));
  if (!complaint.empty()) return Finish(Fail(ErrorCode::kRefused, "{}", complaint));
  Finish(Fail(ErrorCode::kUnavailable, "berth-shim ended with code {}", *exit_code));
}

void Errand::Finish(Result<> outcome) {
  command_.reset();
  timer_.reset();
  turn_.reset();
  options_.input.reset();
  std::exchange(options_.done, nullptr)(std::move(outcome));
}

}  // namespace berth::backends::kubernetes
