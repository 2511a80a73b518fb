#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/result.h"
#include "berth/v1/job.pb.h"
#include "shim/protocol.h"

namespace berth::backends::local {

// A connection to a shim, which closes when the shim exits.
struct Link {
  Fd socket;
  // 0 if the shim is not this process's child.
  pid_t child = 0;
};

// As in a shim::Status.
struct RolePorts {
  int master = 0;
  int leader = 0;
};

struct OutputPiece {
  v1::LogChunk::Stream stream;
  std::string data;
  // Where the next one starts in the journal.
  int64_t end_offset = 0;
};

struct JournalPart {
  shim::Status status;
  std::vector<OutputPiece> output;
  // The journal goes on beyond this part.
  bool more = false;
};

// One replica's journal and its shim's sockets. Every call blocks.
//
// The link's socket listens from before the shim is spawned until it exits. So a server that cannot
// connect knows that there is no shim, and the journal then tells whether there ever was one.
class ReplicaFiles {
 public:
  // `parent_cgroup` may be empty.
  ReplicaFiles(const std::string& folder, const std::string& name, std::string parent_cgroup);

  // The names of the replicas that have files in `folder`.
  static std::vector<std::string> List(const std::string& folder);

  // The link has no socket if there is no shim.
  Result<Link> Connect() const;
  Result<Fd> OpenSession() const;
  // Nothing if there is no journal.
  Result<std::optional<shim::Status>> ReadStatus() const;
  // Only if there is no shim, and the journal is not claimed. The shim holds `leases` open. Any
  // descriptor may be -1.
  Result<Link> Spawn(const std::string& shim, shim::Launch launch, RolePorts ports, int archive,
                     std::array<int, 3> leases) const;
  // The output from `offset` on, a few hundred kilobytes at a time.
  Result<JournalPart> Read(int64_t offset) const;

  // Ends the processes that a shim left behind, if it died before it could.
  void KillStrays() const;
  void Remove() const;

 private:
  std::string Cgroup(uint64_t tag) const;

  std::string name_;
  std::string journal_;
  std::string socket_;
  std::string sessions_;
  std::string engine_folder_;
  std::string parent_cgroup_;
};

}  // namespace berth::backends::local
