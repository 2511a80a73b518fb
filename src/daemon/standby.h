#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/state_folder.h"
#include "berth/v1/api.pb.h"
#include "daemon/server_options.h"

namespace berth::daemon {

// Answers on a server's socket and ports, from a thread of its own, for as long as the server does
// not lead. It has no stored state, so it knows no token, and refuses all but `status` and `stop`
// on the socket.
class Standby {
 public:
  // Replaces each port 0 in `options` by the port that it got.
  static Result<std::unique_ptr<Standby>> Start(ServerOptions& options, const StateFolder& folder);
  virtual ~Standby() = default;

  // `problem` is why this server could not take over.
  virtual void Update(const std::optional<v1::Leader>& leader, const std::string& problem) = 0;
};

}  // namespace berth::daemon
