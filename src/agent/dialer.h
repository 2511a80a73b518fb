#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/remote/channel.h"

namespace berth::agent {

// Opens links to one server, or to any of those that share a database. The loop must have stopped,
// and each pipe be dropped, before this is destroyed.
class Dialer {
 public:
  virtual ~Dialer() = default;

  // A failure comes as that of the first Read.
  virtual std::unique_ptr<remote::Pipe> Dial(const std::string& bearer) = 0;
  // From which this machine reached the server last. Empty if that is not known.
  virtual std::string OwnAddress() const = 0;

  virtual size_t server_count() const { return 1; }
  // Has the next Dial go to the next server, and after the last to the first.
  virtual void MoveOn() {}
};

struct ServerAccess {
  // Each is HOST:PORT.
  std::vector<std::string> addresses;
  // All of them are.
  bool is_loopback = false;
  bool tls = false;
  // The certificates to trust. Empty: the system's.
  std::string ca_pem;
};

std::unique_ptr<Dialer> MakeGrpcDialer(Loop& loop, ServerAccess access);

}  // namespace berth::agent
