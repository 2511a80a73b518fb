#pragma once

#include <optional>
#include <string>

#include "berth/v1/session.pb.h"
#include "cli/client.h"
#include "cli/frames.h"

namespace berth::cli {

// A two-way stream into a replica. Once open, its user polls `fd` until `due`, and then calls
// Flush and Receive. Neither waits for the stream, so neither direction can hold the other up.
class Session {
 public:
  // Returns once the command runs, or the port has accepted.
  static Result<Session> Open(const Client& client, const v1::SessionRequest& request);

  int fd() const { return connection_.fd(); }
  // When to call Receive even if nothing has come, since a frozen leader closes no connection.
  Deadline due() const;
  bool has_unsent() const { return !unsent_.empty(); }

  void Send(const v1::SessionInput& input);
  // A failure to write shows in Receive, after the output that came before it.
  void Flush();
  // The next message, if one has come by the deadline.
  Result<std::optional<v1::SessionOutput>> Receive(Deadline deadline);
  // After a failure: true if the connection broke, and false if the server ended the session.
  bool was_cut() const { return was_cut_; }

 private:
  Session(Client client, Connection connection)
      : client_(std::move(client)), connection_(std::move(connection)) {}

  Client client_;
  Connection connection_;
  FrameReader reader_;
  std::string unsent_;
  Deadline quiet_since_ = Clock::now();
  bool was_cut_ = false;
};

}  // namespace berth::cli
