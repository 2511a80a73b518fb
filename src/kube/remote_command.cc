#include "kube/remote_command.h"

#include <utility>

#include "base/text.h"
#include "kube/client.h"
#include "kube/json.h"

namespace berth::kube {
namespace {

constexpr std::string_view kWithClose = "v5.channel.k8s.io";
constexpr std::string_view kWithoutClose = "v4.channel.k8s.io";

// The first byte of each message.
constexpr char kInput = 0;
constexpr char kOutput = 1;
constexpr char kError = 2;
constexpr char kStatus = 3;
constexpr char kResize = 4;
constexpr char kClose = '\xff';

constexpr size_t kMaxStatusBytes = 1 << 20;

std::string Path(const RemoteCommand::Options& options) {
  const ContainerName& where = options.where;
  std::string path = fmt::format("{}/{}?container={}&stdin={}&stdout={}&stderr={}&tty={}",
                                 CorePath(where.name_space, "pods", where.pod),
                                 options.command.empty() ? "attach" : "exec",
                                 net::UrlEscape(where.container), options.input, options.output,
                                 options.output && !options.terminal, options.terminal);
  for (const std::string& word : options.command) path += "&command=" + net::UrlEscape(word);
  return path;
}

// For the newer protocol the API server talks to the node itself, and pings it. A ping to a node
// that has finished draws a reset, which discards the output that is still on its way.
std::string Protocols(const RemoteCommand::Options& options) {
  if (!options.input || options.terminal) return std::string(kWithoutClose);
  return fmt::format("{},{}", kWithClose, kWithoutClose);
}

}  // namespace

RemoteCommand::RemoteCommand(Credentials& credentials, Options options)
    : options_(std::move(options)) {
  const auto on_open = [this](std::string_view protocol) {
    can_end_input_ = protocol == kWithClose;
    if (const Task opened = options_.on_open) opened();
  };
  const auto on_close = [this](const Result<>& closed) {
    const Callback<int> ended = options_.on_end;
    if (!status_.empty()) return ended(ReadExitStatus(status_));
    if (!closed) return ended(std::unexpected(closed.error()));
    ended(Fail(ErrorCode::kUnavailable, "its node closed the connection without an exit code"));
  };
  socket_ = WebSocket::Open(credentials,
                            {.path = Path(options_),
                             .protocols = Protocols(options_),
                             .on_open = on_open,
                             .on_message = [this](std::string_view message) { OnMessage(message); },
                             .on_close = on_close});
}

void RemoteCommand::OnMessage(std::string_view message) {
  if (message.size() < 2) return;
  const char stream = message[0];
  message.remove_prefix(1);
  if (stream == kStatus && status_.size() < kMaxStatusBytes) status_ += message;
  if (stream != kOutput && stream != kError) return;
  if (const auto on_output = options_.on_output) on_output(message, stream == kError);
}

void RemoteCommand::Write(std::string_view data, Task sent) {
  socket_->Send(std::string(1, kInput).append(data), std::move(sent));
}

void RemoteCommand::Resize(uint32_t rows, uint32_t columns) {
  if (!options_.terminal || rows == 0 || columns == 0) return;
  socket_->Send(
      fmt::format(R"({}{{"Width":{},"Height":{}}})", kResize,
                  std::min<uint32_t>(columns, UINT16_MAX), std::min<uint32_t>(rows, UINT16_MAX)),
      nullptr);
}

bool RemoteCommand::EndInput() {
  if (can_end_input_) socket_->Send({kClose, kInput}, nullptr);
  return can_end_input_;
}

Result<int> ReadExitStatus(std::string_view status) {
  const JsonDocument document(status);
  const Json root = document.root();
  if (root["status"].text() == "Success") return 0;
  const Json cause = root["details"]["causes"].Find("reason", "ExitCode");
  if (const auto code = ParseNumber<int>(cause["message"].text())) return *code;
  const std::string_view message = root["message"] ? root["message"].text() : status;
  if (const std::string_view problem = ProgramProblem(message); !problem.empty()) {
    return Fail(ErrorCode::kNotFound, "{}", Printable(problem));
  }
  return Fail(ErrorCode::kUnavailable, "{}", Printable(message));
}

// The runtime's layers each put their own words before the cause.
std::string_view ProgramProblem(std::string_view message) {
  constexpr std::string_view kFiller = ": unknown";
  const size_t cause = message.rfind("exec: \"");
  if (cause == std::string_view::npos) return {};
  message.remove_prefix(cause);
  if (message.ends_with(kFiller)) message.remove_suffix(kFiller.size());
  return message;
}

}  // namespace berth::kube
