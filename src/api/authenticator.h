#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "api/accounts.h"
#include "api/reviews.h"
#include "api/rights.h"
#include "api/tokens.h"
#include "control/principal.h"

namespace berth::api {

// What a transport knows of its client.
struct Credentials {
  // Set on the Unix socket, where it alone decides.
  std::optional<uint32_t> peer_uid;
  // As in "Bearer berth_...".
  std::string authorization;
  // The peer's IP address. Empty on the Unix socket.
  std::string peer_address;
};

// A caller of whom nothing is known but how they came.
control::Principal Stranger(const Credentials& credentials);

struct SocketAccess {
  uint32_t server_uid = 0;
  // Whether accounts other than the server's own and root are let in.
  bool admits_others = false;
};

// For a secret that has the form of an agent's own: what to know it by, or why it is no good.
using RecogniseAgent = std::function<std::optional<Result<std::string>>(std::string_view secret)>;

// Finds out whom a request comes from.
class Gatekeeper {
 public:
  virtual ~Gatekeeper() = default;

  // Whether Identify, if called now, would refuse at once.
  virtual bool IsStranger(const Credentials& credentials) const = 0;
  // `done` may come before this returns.
  virtual void Identify(const Credentials& credentials, Callback<control::Principal> done) = 0;
  // Runs `task` once Identify may no longer give the answer that it has just given.
  [[nodiscard]] virtual Subscription WhenWithdrawn(const Credentials& credentials, Task task) = 0;
};

// Knows callers by a token of Berth's or of the cluster's, or by their account on the Unix socket.
class Authenticator final : public Gatekeeper {
 public:
  Authenticator(Loop& loop, Tokens& tokens, const control::Rules& rules, const SocketAccess& access,
                RecogniseAgent recognise, ReviewToken review);

  // After each change of the rules.
  void Configure(const v1::AccessConfig& config);

  bool IsStranger(const Credentials& credentials) const override;
  void Identify(const Credentials& credentials, Callback<control::Principal> done) override;
  Subscription WhenWithdrawn(const Credentials& credentials, Task task) override;

 private:
  using Done = Callback<control::Principal>;

  bool IsOperator(uint32_t uid) const { return uid == 0 || uid == access_.server_uid; }
  // Each adds to what `caller` says of how they came.
  void IdentifyPeer(uint32_t uid, control::Principal caller, Done done);
  void IdentifyBearer(const std::string& secret, control::Principal caller, Done done);
  void IdentifyClusterUser(const std::string& secret, control::Principal caller, Done done);

  Loop& loop_;
  Tokens& tokens_;
  SocketAccess access_;
  RecogniseAgent recognise_;
  Rights rights_;
  Reviews reviews_;
  Watchers when_configured_;
  Accounts accounts_;
};

}  // namespace berth::api
