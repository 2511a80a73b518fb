#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "api/rights.h"
#include "api/throttle.h"

namespace berth::api {

// Asks the cluster whose token this is. It fails as kUnauthenticated if the cluster rejects it, and
// never answers before it returns.
using ReviewToken = std::function<Subscription(
    const std::string& token, const std::string& audience, Callback<ClusterUser> done)>;

// Whether it has the form of a Kubernetes service account's.
bool IsClusterToken(std::string_view secret);

// The cluster's word on its tokens. Answers are remembered briefly, and only so many bad tokens a
// second are put to the cluster, whose API server others need.
class Reviews {
 public:
  // How long a token that the cluster has ceased to accept may still work.
  static constexpr Duration kTrusted = std::chrono::seconds(30);

  Reviews(Loop& loop, ReviewToken review) : loop_(loop), review_(std::move(review)) {}

  void Configure(const v1::AccessConfig& config);

  // Whether Find would refuse it at once, from memory.
  bool IsKnownBad(const std::string& token) const;
  // `address` is the bearer's. `done` may come before this returns.
  void Find(const std::string& token, const std::string& address, Callback<ClusterUser> done);

 private:
  struct Answer {
    Result<ClusterUser> user;
    Time time;
  };
  struct Question {
    Subscription call;
    std::vector<Callback<ClusterUser>> askers;
  };

  std::string KeyOf(const std::string& token) const;
  bool IsFresh(const Answer& answer) const;
  bool Charge(const std::string& address);
  void Remember(const std::string& key, const Result<ClusterUser>& user);

  Loop& loop_;
  ReviewToken review_;
  std::string audience_;
  // Both are by the hash of the token and the audience.
  std::map<std::string, Answer> answers_;
  std::map<std::string, Question> questions_;
  size_t sweep_at_ = 0;
  // Only tokens that turn out bad use these up.
  Allowances of_each_address_{1, 20};
  Allowances of_all_{20, 100};
};

}  // namespace berth::api
