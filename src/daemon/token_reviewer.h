#pragma once

#include <memory>
#include <string>

#include "api/rights.h"
#include "kube/client.h"

namespace berth::daemon {

// Asks the server's own cluster about tokens, through TokenReview. It has a client of its own, so
// that reviews neither wait behind the scheduler's requests nor need the Lease.
class TokenReviewer {
 public:
  explicit TokenReviewer(net::EventLoop& loop) : loop_(loop) {}

  // Does nothing once it has worked.
  Result<> Connect(const std::string& kubeconfig, const std::string& context);
  // An api::ReviewToken. It must be connected.
  [[nodiscard]] Subscription Review(const std::string& token, const std::string& audience,
                                    Callback<api::ClusterUser> done);

 private:
  net::EventLoop& loop_;
  std::unique_ptr<kube::Client> client_;
  // The last that was logged.
  std::string problem_;
};

}  // namespace berth::daemon
