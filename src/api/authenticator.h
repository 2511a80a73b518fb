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
};

struct SocketAccess {
  uint32_t server_uid = 0;
  // Whether accounts other than the server's own and root are let in, as users.
  bool admits_others = false;
};

// Finds out whom a request comes from.
class Authenticator {
 public:
  Authenticator(Loop& loop, Tokens& tokens, const SocketAccess& access)
      : tokens_(tokens), access_(access), accounts_(loop) {}

  // Whether Identify, if called now, would refuse at once.
  bool IsStranger(const Credentials& credentials) const;
  // `done` may come before this returns.
  void Identify(const Credentials& credentials, Callback<control::Principal> done);
  // Runs `task` when credentials that Identify has just accepted stop being good.
  [[nodiscard]] Subscription WhenWithdrawn(const Credentials& credentials, Task task);

 private:
  bool IsOperator(uint32_t uid) const { return uid == 0 || uid == access_.server_uid; }
  void IdentifyPeer(uint32_t uid, Callback<control::Principal> done);
  void IdentifyBearer(const std::string& secret, Callback<control::Principal> done);

  Tokens& tokens_;
  SocketAccess access_;
  Accounts accounts_;
};

}  // namespace berth::api
