#include "shim/streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <algorithm>
#include <cerrno>

namespace berth::shim {
namespace {

// More than Linux keeps for a terminal.
constexpr int kTerminalBufferSize = 128 * 1024;

}  // namespace

void Streams::Resize(uint32_t rows, uint32_t columns) const {
  const winsize size{static_cast<uint16_t>(rows), static_cast<uint16_t>(columns)};
  if (terminal && rows > 0 && columns > 0) ioctl(terminal.get(), TIOCSWINSZ, &size);
}

bool OpenPipe(Descriptor& own, Descriptor& other, bool own_reads) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  own = Descriptor(ends[own_reads ? 0 : 1]);
  other = Descriptor(ends[own_reads ? 1 : 0]);
  return fcntl(own.get(), F_SETFL, O_NONBLOCK) == 0;
}

bool OpenPipes(bool input, Streams& streams, CommandEnds& ends) {
  return (!input || OpenPipe(streams.in, ends[STDIN_FILENO], false)) &&
         OpenPipe(streams.out, ends[STDOUT_FILENO], true) &&
         OpenPipe(streams.err, ends[STDERR_FILENO], true);
}

bool OpenTerminal(bool input, Streams& streams, CommandEnds& ends) {
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  streams.out = Descriptor(open("/dev/ptmx", kFlags | O_NONBLOCK));
  int locked = 0;
  if (!streams.out || ioctl(streams.out.get(), TIOCSPTLCK, &locked) != 0) return false;
  streams.terminal = Descriptor(ioctl(streams.out.get(), TIOCGPTPEER, kFlags));
  termios modes{};
  if (!streams.terminal || tcgetattr(streams.terminal.get(), &modes) != 0) return false;
  modes.c_iflag |= IUTF8;
  tcsetattr(streams.terminal.get(), TCSANOW, &modes);
  streams.Resize(24, 80);
  ends[STDOUT_FILENO] = streams.terminal.Duplicate();
  ends[STDERR_FILENO] = streams.terminal.Duplicate();
  if (input) {
    ends[STDIN_FILENO] = streams.terminal.Duplicate();
    streams.in = streams.out.Duplicate();
  }
  return ends[STDERR_FILENO] && (!input || streams.in);
}

std::string ReadSome(Descriptor& stream) {
  if (!stream) return "";
  std::array<char, 65536> buffer;
  const ssize_t size = read(stream.get(), buffer.data(), buffer.size());
  if (size > 0) return {buffer.data(), static_cast<size_t>(size)};
  if (size == 0 || errno != EAGAIN) stream = {};
  return "";
}

std::string ReadRest(Descriptor& stream) {
  const size_t most = std::max(fcntl(stream.get(), F_GETPIPE_SZ), kTerminalBufferSize);
  std::string rest;
  while (rest.size() < most) {
    const std::string piece = ReadSome(stream);
    if (piece.empty()) break;
    rest += piece;
  }
  stream = {};
  return rest;
}

void Interests::WakeWithin(int milliseconds) {
  if (milliseconds_ < 0 || (milliseconds >= 0 && milliseconds < milliseconds_)) {
    milliseconds_ = milliseconds;
  }
}

void Interests::WakeAt(std::chrono::steady_clock::time_point time) {
  using std::chrono::milliseconds;
  const auto now = std::chrono::steady_clock::now();
  if (time == std::chrono::steady_clock::time_point::max()) return;
  const milliseconds left = std::chrono::ceil<milliseconds>(std::max(time, now) - now);
  WakeWithin(static_cast<int>(std::min<int64_t>(left.count(), INT32_MAX)));
}

void Interests::Wait() {
  poll(watched_.data(), watched_.size(), milliseconds_);
  for (const pollfd& one : watched_) {
    if (one.revents == 0) continue;
    ready_.resize(std::max<size_t>(ready_.size(), one.fd + 1));
    ready_[one.fd] = 1;
  }
}

}  // namespace berth::shim
