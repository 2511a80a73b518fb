#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "api/accounts.h"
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

struct SocketAccess {
  uint32_t server_uid = 0;
  // Whether accounts other than the server's own and root are let in, as users.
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
  // Runs `task` when credentials that Identify has just accepted stop being good.
  [[nodiscard]] virtual Subscription WhenWithdrawn(const Credentials& credentials, Task task) = 0;
};

// Knows callers by their token, or by their account on the Unix socket.
class Authenticator final : public Gatekeeper {
 public:
  Authenticator(Loop& loop, Tokens& tokens, const SocketAccess& access, RecogniseAgent recognise)
      : tokens_(tokens), access_(access), recognise_(std::move(recognise)), accounts_(loop) {}

  bool IsStranger(const Credentials& credentials) const override;
  void Identify(const Credentials& credentials, Callback<control::Principal> done) override;
  Subscription WhenWithdrawn(const Credentials& credentials, Task task) override;

 private:
  bool IsOperator(uint32_t uid) const { return uid == 0 || uid == access_.server_uid; }
  void IdentifyPeer(uint32_t uid, Callback<control::Principal> done);
  void IdentifyBearer(const std::string& secret, Callback<control::Principal> done);

  Tokens& tokens_;
  SocketAccess access_;
  RecogniseAgent recognise_;
  Accounts accounts_;
};

}  // namespace berth::api
