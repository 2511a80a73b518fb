#include "cli/relay.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "cli/raw_terminal.h"

namespace berth::cli {
namespace {

// Finds ~. at the start of a line, as ssh does. ~~ stands for one ~.
class EscapeFilter {
 public:
  // The keys to pass on, or none to leave.
  std::optional<std::string> Filter(std::string_view keys) {
    std::string passed;
    for (const char key : keys) {
      if (std::exchange(holds_tilde_, false)) {
        if (key == '.') return std::nullopt;
        if (key != '~') passed += '~';
      } else if (at_line_start_ && key == '~') {
        holds_tilde_ = true;
        continue;
      }
      passed += key;
      at_line_start_ = key == '\r' || key == '\n';
    }
    return passed;
  }

 private:
  bool at_line_start_ = true;
  bool holds_tilde_ = false;
};

class Relayer {
 public:
  Relayer(Session& session, const LocalEnds& ends)
      : session_(session), ends_(ends), resizes_(ends.terminal ? WatchResizes() : -1) {
    if (ends.terminal && isatty(ends.in) == 1) raw_.emplace();
  }

  Result<std::optional<int>> Run() {
    // It may have been resized while the session was opening.
    if (ends_.terminal) SendSize();
    while (true) {
      BERTH_ASSIGN(const bool more_may_wait, TakeOutput());
      if (exit_code_) return exit_code_;
      std::array<pollfd, 5> watched = Watched();
      if (poll(watched.data(), watched.size(), more_may_wait ? 0 : MillisToWait()) < 0) continue;
      const auto& [wake, resize, input, output, server] = watched;
      if (wake.revents != 0) return std::nullopt;
      if (resize.revents != 0) SendSize();
      if (input.revents != 0) {
        BERTH_ASSIGN(const bool stays, ReadInput());
        if (!stays) return std::nullopt;
      }
      if (output.revents != 0) BERTH_TRY(WriteOutput());
      if (server.revents != 0) session_.Flush();
    }
  }

 private:
  int MillisToWait() const {
    if (!unwritten_.empty() || session_.due() == Deadline::max()) return -1;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(session_.due() - Clock::now());
    return static_cast<int>(std::max<int64_t>(left.count(), 0));
  }

  std::array<pollfd, 5> Watched() const {
    const auto to_server = static_cast<int16_t>((unwritten_.empty() ? POLLIN : 0) |
                                                (session_.has_unsent() ? POLLOUT : 0));
    // A terminal is always read, so that one can leave a session that is stuck.
    const bool wants_input = raw_ || !session_.has_unsent();
    return {{{ends_.wake_fd, POLLIN, 0},
             {resizes_, POLLIN, 0},
             {wants_input ? ends_.in : -1, POLLIN, 0},
             {unwritten_.empty() ? -1 : unwritten_fd_, POLLOUT, 0},
             {to_server == 0 ? -1 : session_.fd(), to_server, 0}}};
  }

  // True if there may be more to take without waiting.
  Result<bool> TakeOutput() {
    if (!unwritten_.empty()) return false;
    BERTH_ASSIGN(std::optional<v1::SessionOutput> output, session_.Receive(Clock::now()));
    if (!output) return false;
    if (output->has_exit_code()) exit_code_ = output->exit_code();
    unwritten_fd_ = output->has_err() ? ends_.err : ends_.out;
    if (unwritten_fd_ >= 0) unwritten_ = output->has_err() ? output->err() : output->out();
    return unwritten_.empty();
  }

  // A socket's peer may read only once it has written, so this must not wait for it.
  Result<> WriteOutput() {
    ssize_t size =
        send(unwritten_fd_, unwritten_.data(), unwritten_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0 && errno == ENOTSOCK) {
      size = write(unwritten_fd_, unwritten_.data(), unwritten_.size());
    }
    if (size < 0 && errno != EINTR && errno != EAGAIN) return SystemError("write the output");
    if (size > 0) unwritten_.erase(0, size);
    return {};
  }

  // False to leave.
  Result<bool> ReadInput() {
    std::array<char, 32768> buffer;
    const ssize_t size = read(ends_.in, buffer.data(), buffer.size());
    if (size < 0 && (errno == EINTR || errno == EAGAIN)) return true;
    // A raw terminal has no end of input: it has hung up.
    if (size <= 0 && raw_) return false;
    if (size < 0) return SystemError("read the input");
    v1::SessionInput input;
    if (size == 0) {
      input.set_end(true);
      ends_.in = -1;
    } else if (!raw_) {
      input.set_data(buffer.data(), size);
    } else if (auto keys = escapes_.Filter({buffer.data(), static_cast<size_t>(size)})) {
      if (keys->empty()) return true;
      input.set_data(*std::move(keys));
    } else {
      std::ignore = WriteAll(ends_.err, "\r\n");
      return false;
    }
    session_.Send(input);
    return true;
  }

  void SendSize() {
    eventfd_t count = 0;
    eventfd_read(resizes_, &count);
    v1::SessionInput input;
    *input.mutable_resize() = OwnTerminal();
    session_.Send(input);
  }

  Session& session_;
  LocalEnds ends_;
  int resizes_;
  std::optional<RawTerminal> raw_;
  EscapeFilter escapes_;
  std::string unwritten_;
  int unwritten_fd_ = -1;
  std::optional<int> exit_code_;
};

}  // namespace

Result<std::optional<int>> Relay(Session& session, const LocalEnds& ends) {
  return Relayer(session, ends).Run();
}

}  // namespace berth::cli
