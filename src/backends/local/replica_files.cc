#include "backends/local/replica_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <thread>

#include "base/log.h"
#include "base/process.h"
#include "base/state_folder.h"
#include "shim/processes.h"

namespace berth::backends::local {
namespace {

constexpr std::string_view kJournalSuffix = ".journal";
constexpr int64_t kReadSize = 4 * shim::kMaxFrameSize;
constexpr int kKillRounds = 200;
constexpr std::chrono::milliseconds kKillPause(10);

Fd NewSocket() { return Fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)); }

const sockaddr* Generic(const UnixAddress& address) {
  return reinterpret_cast<const sockaddr*>(&address.address);
}

Result<Fd> Listen(const std::string& path) {
  BERTH_ASSIGN(const UnixAddress address, UnixAddress::For(path));
  unlink(path.c_str());
  Fd listener = NewSocket();
  if (!listener || bind(listener.get(), Generic(address), sizeof address.address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return SystemError("listen on " + path);
  }
  return listener;
}

// Unset if nothing listens there.
Result<Fd> ConnectTo(const std::string& path) {
  BERTH_ASSIGN(const UnixAddress address, UnixAddress::For(path));
  Fd socket = NewSocket();
  if (socket && connect(socket.get(), Generic(address), sizeof address.address) == 0) return socket;
  if (errno == ENOENT || errno == ECONNREFUSED) return Fd();
  return SystemError("connect to " + path);
}

// Far above any limit that someone would set, and positive as a signed number.
uint64_t NewTag() {
  uint64_t random = 0;
  arc4random_buf(&random, sizeof random);
  return random >> 2 | uint64_t{1} << 62;
}

// Returns those that are left after a few seconds. With signal 0 it only waits.
std::vector<pid_t> SignalUntilGone(uint64_t tag, int signal) {
  std::vector<pid_t> left;
  for (int round = 0; round < kKillRounds; ++round) {
    left = shim::TaggedProcesses(tag);
    if (left.empty()) break;
    for (const pid_t pid : left) kill(pid, signal);
    std::this_thread::sleep_for(kKillPause);
  }
  return left;
}

// Takes the whole frames, joining neighbours of one stream.
std::vector<OutputPiece> ParseFrames(std::string_view bytes, int64_t offset) {
  std::vector<OutputPiece> pieces;
  shim::Frame frame;
  while (bytes.size() >= sizeof frame) {
    std::memcpy(&frame, bytes.data(), sizeof frame);
    bytes.remove_prefix(sizeof frame);
    // After a power cut, a journal can end in zeros.
    if (frame.size == 0 || frame.size > bytes.size()) break;
    const auto stream = frame.stream == STDERR_FILENO ? v1::LogChunk::err : v1::LogChunk::out;
    if (pieces.empty() || pieces.back().stream != stream) pieces.push_back({stream});
    pieces.back().data.append(bytes.substr(0, frame.size));
    pieces.back().end_offset = offset += static_cast<int64_t>(sizeof frame + frame.size);
    bytes.remove_prefix(frame.size);
  }
  return pieces;
}

}  // namespace

ReplicaFiles::ReplicaFiles(const std::string& folder, const std::string& name,
                           std::string parent_cgroup)
    : name_(name),
      journal_(fmt::format("{}/{}{}", folder, name, kJournalSuffix)),
      socket_(fmt::format("{}/{}.sock", folder, name)),
      sessions_(fmt::format("{}/{}.sessions", folder, name)),
      engine_folder_(fmt::format("{}/{}.engine", folder, name)),
      parent_cgroup_(std::move(parent_cgroup)) {}

std::vector<std::string> ReplicaFiles::List(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == kJournalSuffix) names.push_back(entry->path().stem());
  }
  if (error) LogWarning("cannot list {}: {}", folder, error.message());
  return names;
}

Result<Link> ReplicaFiles::Connect() const {
  BERTH_ASSIGN(Fd socket, ConnectTo(socket_));
  return Link{std::move(socket)};
}

Result<Fd> ReplicaFiles::OpenSession() const {
  BERTH_ASSIGN(Fd socket, ConnectTo(sessions_));
  if (!socket) return Fail(ErrorCode::kNotFound, "the replica has ended");
  return socket;
}

Result<std::optional<shim::Status>> ReplicaFiles::ReadStatus() const {
  const Fd journal(open(journal_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!journal && errno != ENOENT) return SystemError("read " + journal_);
  return journal ? shim::ReadStatus(journal.get()) : std::nullopt;
}

Result<Link> ReplicaFiles::Spawn(const std::string& shim, shim::Launch launch, RolePorts ports,
                                 int archive, std::array<int, 3> leases) const {
  const shim::Status status{.tag = NewTag(),
                            .master_port = ports.master,
                            .port = static_cast<int32_t>(launch.port),
                            .container = launch.engine.empty() ? 0 : 1,
                            .leader_port = ports.leader};
  const Fd journal(open(journal_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!journal || !shim::WriteStatus(journal.get(), status))
    return SystemError("write " + journal_);

  // It holds the environment, so it is kept off the disk and the command line.
  const Fd encoded(memfd_create("launch", MFD_CLOEXEC));
  if (!encoded) return SystemError("make a file in memory");
  launch.cgroup = Cgroup(status.tag);
  if (status.container != 0) {
    launch.folder = engine_folder_;
    if (mkdir(launch.folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
      return SystemError("make " + launch.folder);
    }
  }
  BERTH_TRY(WriteAll(encoded.get(), shim::Encode(launch)));

  BERTH_ASSIGN(const Fd sessions, Listen(sessions_));
  BERTH_ASSIGN(const Fd listener, Listen(socket_));
  BERTH_ASSIGN(Link link, Connect());
  std::vector<int> fds(shim::kArchiveFd + 1, -1);
  fds[shim::kLaunchFd] = encoded.get();
  fds[shim::kJournalFd] = journal.get();
  fds[shim::kListenerFd] = listener.get();
  fds[shim::kSessionsFd] = sessions.get();
  fds[shim::kArchiveFd] = archive;
  fds.insert(fds.end(), leases.begin(), leases.end());
  // The name is there for those who read `ps`.
  BERTH_ASSIGN(link.child, berth::Spawn({.argv = {shim, name_},
                                         .env = std::vector<std::string>(),
                                         .fds = std::move(fds),
                                         .new_session = true}));
  return link;
}

Result<JournalPart> ReplicaFiles::Read(int64_t offset) const {
  const Fd journal(open(journal_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!journal && errno == ENOENT) return JournalPart{};
  struct stat file{};
  if (!journal || fstat(journal.get(), &file) != 0) return SystemError("read " + journal_);
  std::string bytes(std::clamp<int64_t>(file.st_size - offset, 0, kReadSize), '\0');
  const ssize_t size = pread(journal.get(), bytes.data(), bytes.size(), offset);
  if (size < 0) return SystemError("read " + journal_);
  bytes.resize(size);
  // After the output, so that output never seems to come before the start.
  JournalPart part{.status = shim::ReadStatus(journal.get()).value_or(shim::Status()),
                   .output = ParseFrames(bytes, offset)};
  part.more = size == kReadSize && !part.output.empty();
  if (offset < part.status.released_offset) {
    part.output = {
        {v1::LogChunk::err,
         "\nSome output is missing here: it was stored after the backup that was restored\n",
         part.status.released_offset}};
    part.more = true;
  }
  return part;
}

void ReplicaFiles::KillStrays() const {
  const shim::Status status = ReadStatus().value_or(std::nullopt).value_or(shim::Status());
  if (status.claimed == 0 || status.cause != shim::Cause::kNone) return;
  std::vector<pid_t> strays;
  if (status.container != 0) {
    strays = SignalUntilGone(shim::ContainerTag(status.tag), SIGKILL);
    // An engine whose monitor dies before it has recorded the end takes the container to run on.
    SignalUntilGone(status.tag, 0);
  }
  if (const auto left = SignalUntilGone(status.tag, SIGKILL); !left.empty()) strays = left;
  if (!strays.empty()) LogWarning("process {} of replica {} survives SIGKILL", strays[0], name_);
  rmdir(Cgroup(status.tag).c_str());
}

void ReplicaFiles::Remove() const {
  std::error_code ignored;
  std::filesystem::remove_all(engine_folder_, ignored);
  unlink(socket_.c_str());
  unlink(sessions_.c_str());
  unlink(journal_.c_str());
}

std::string ReplicaFiles::Cgroup(uint64_t tag) const {
  return parent_cgroup_.empty() ? "" : fmt::format("{}/berth-{:x}", parent_cgroup_, tag);
}

}  // namespace berth::backends::local
