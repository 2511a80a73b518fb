#pragma once

#include "api/auditor.h"
#include "api/dispatcher.h"
#include "backends/remote/fleet.h"
#include "daemon/server_options.h"
#include "daemon/token_reviewer.h"

namespace berth::daemon {

// All that decides who may call the server and how often, and records it.
class Access {
 public:
  Access(net::EventLoop& loop, const ServerOptions& options, control::Service& service,
         remote::Fleet& fleet);

  // Refuses grants that this server could not honour.
  Result<> Check(const v1::Config& config);
  // After Check, and after the service has taken the config.
  void Configure(const v1::Config& config);

  api::Tokens& tokens() { return tokens_; }
  api::Gatekeeper& gatekeeper() { return authenticator_; }
  void Govern(api::Dispatcher& dispatcher) { dispatcher.Govern(throttle_, auditor_); }

 private:
  const ServerOptions& options_;
  TokenReviewer reviewer_;
  api::Tokens tokens_;
  api::Authenticator authenticator_;
  api::Throttle throttle_;
  api::Auditor auditor_;
};

}  // namespace berth::daemon
