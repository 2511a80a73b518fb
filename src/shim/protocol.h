#pragma once

// What the server and a shim share: the launch, the replica's journal, and the link between them.
// A new server adopts the shims of an old one, so fields may be added only in `reserved` room.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace berth::shim {

// The descriptors that a shim is started with.
inline constexpr int kLaunchFd = 3;    // a file that holds an encoded Launch
inline constexpr int kJournalFd = 4;   // starts with a Status
inline constexpr int kListenerFd = 5;  // SOCK_SEQPACKET; it listens while the shim lives
inline constexpr int kSessionsFd = 6;  // the same, for what channel.h describes
inline constexpr int kArchiveFd = 7;   // a gzipped tar, if there is an `unpack_folder`
// Any further ones are held open until it exits.
inline constexpr int kMaxFds = 11;

// What to run. Times are microseconds since 1970.
struct Launch {
  std::vector<std::string> command;
  // Each is NAME=value.
  std::vector<std::string> env;
  std::string folder;
  uint32_t umask = 022;
  uint64_t open_files = 1024;
  // False: run as the shim's own user.
  bool switch_user = false;
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
  // 0: none.
  int64_t deadline_micros = 0;
  int64_t grace_micros = 0;
  // 0: no limit.
  int64_t memory_bytes = 0;
  // The memory cgroup to make, if that can be done.
  std::string cgroup;
  // Where the archive is unpacked, as the user, before the command runs. Empty: there is none.
  std::string unpack_folder;
  // Whether sessions give the command its input, and whether it has a terminal.
  bool input = false;
  bool terminal = false;
  // The replica is ready once it listens there. 0: none.
  uint32_t port = 0;
  // On CLOCK_BOOTTIME: by then its processes are gone, unless a Control renews it. 0: no lease.
  int64_t lease_end_micros = 0;
  // Set if `folder` and `env` come from another machine: where it starts if it cannot enter that.
  std::string spare_folder;
  // The path of podman or docker, for a replica in a container. `command` is then what follows
  // `create`, `env` is the container's, `folder` is an empty one for the engine to work in, and the
  // user only unpacks the archive.
  std::string engine;
  std::vector<std::string> engine_env;
};

std::string Encode(const Launch& launch);
// Nothing if it was encoded by another version.
std::optional<Launch> DecodeLaunch(std::string_view bytes);

struct SessionRequest {
  enum Kind : uint32_t { kExec, kAttach, kPort };

  Kind kind = kExec;
  std::vector<std::string> command;
  bool input = false;
  bool terminal = false;
  std::string terminal_type;
  // 0: unknown.
  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t port = 0;
};

std::string Encode(const SessionRequest& request);
// Nothing if it was encoded by another version.
std::optional<SessionRequest> DecodeRequest(std::string_view bytes);

enum class Cause : int32_t {
  kNone,
  kExited,
  kOutOfMemory,
  kStartFailed,
  kTimeLimit,
  kLost,
  kStopped,
};

// The exit codes that go with kStartFailed, as in a shell.
inline constexpr int kCannotRun = 126;
inline constexpr int kNoSuchProgram = 127;

// The head of a journal. It is rewritten in place, which works on a full disk too.
struct Status {
  // From the server. `tag` marks the replica's processes; see processes.h.
  uint64_t tag = 0;
  int32_t master_port = 0;

  // From the shim. Once this is set, the command may have run.
  int32_t claimed = 0;
  int64_t start_micros = 0;

  // From the shim, as it exits. Code and signal are -1 where there is none.
  int64_t end_micros = 0;
  Cause cause = Cause::kNone;
  int32_t exit_code = -1;
  int32_t signal = -1;

  // The Launch's, from the server, and from the shim whether the replica has listened there.
  int32_t port = 0;
  int32_t ready = 0;

  // Set by the server if it has a container, and cleared by the shim once that is removed.
  int32_t container = 0;

  // From the server: where replica 0 of its role listens for the others. 0 if it does not.
  int32_t leader_port = 0;

  std::array<char, 60> reserved{};
  // From the shim: where a frame begins, before which the output may have been erased.
  int64_t released_offset = 0;
  std::array<char, 896> message{};
};
static_assert(sizeof(Status) == 1024);

std::optional<Status> ReadStatus(int journal);
bool WriteStatus(int journal, const Status& status);

// After the Status comes the output: again and again, a Frame and then `size` bytes.
struct Frame {
  uint32_t stream = 0;  // STDOUT_FILENO or STDERR_FILENO
  uint32_t size = 0;
};
inline constexpr int64_t kFirstFrame = sizeof(Status);
inline constexpr uint32_t kMaxFrameSize = 64 * 1024;

// Over the link the shim sends a byte whenever the journal has changed, and the server sends this.
// Each replaces the one before.
struct Control {
  int64_t deadline_micros = 0;
  // The output before this offset in the journal is safe elsewhere.
  int64_t saved_offset = 0;
  int64_t stop = 0;
  // If set, the replica is warned with this signal, once for each such message.
  int64_t warn_signal = 0;
  // As in the Launch. 0: no change.
  int64_t lease_end_micros = 0;
  std::array<int64_t, 3> reserved{};
};

}  // namespace berth::shim
