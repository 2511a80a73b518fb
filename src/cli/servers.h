#pragma once

// Finding the one that leads, of the servers that a user has named.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/connection.h"

namespace berth::cli {

// Addresses with commas between them. All get the same token, so either all use TLS or none does.
Result<std::vector<ServerAddress>> ParseServers(std::string_view text);

struct Leader {
  // Its place among the addresses.
  size_t index = 0;
  // 0 for a server that shares no database.
  int64_t epoch = 0;
};

// Asks at /leaderz, which takes no token. It follows no redirect, and takes no address from a
// reply.
class LeaderSearch {
 public:
  // `last` is the leader that was found before, which is asked first.
  LeaderSearch(std::span<const ServerAddress> addresses, const std::string& ca_file, Leader last)
      : addresses_(addresses), ca_file_(ca_file), leader_(last) {}

  // Asks again and again, within `patience`, for as long as a takeover may be under way.
  Result<Connection> Connect(Clock::duration patience);
  // Asks each address once whether it leads in a later epoch.
  bool FindSuccessor();

  const Leader& leader() const { return leader_; }

 private:
  struct Answer {
    // Unset if the server does not keep it open.
    std::optional<Connection> connection;
    int64_t epoch = 0;
  };

  Result<Answer> Ask(const ServerAddress& address, Clock::duration patience);
  Result<Connection> AskEach(Clock::duration patience);

  std::span<const ServerAddress> addresses_;
  const std::string& ca_file_;
  Leader leader_;
  // A server stood by, or was silent.
  bool expects_takeover_ = false;
};

}  // namespace berth::cli
