#include "daemon/token_reviewer.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "kube/json.h"

namespace berth::daemon {
namespace {

Result<api::ClusterUser> ReadReview(const std::string& body, const std::string& audience) {
  const kube::JsonDocument review(body);
  const kube::Json status = review.root()["status"];
  // An authenticator that knows nothing of audiences accepts a token whatever it was issued for.
  const std::vector<kube::Json> audiences = status["audiences"].items();
  if (!status["authenticated"].is_true() || status["user"]["username"].text().empty() ||
      std::ranges::count(audiences, audience, &kube::Json::text) == 0) {
    return Fail(ErrorCode::kUnauthenticated,
                "the cluster does not accept this token for the audience {0}: it may have expired, "
                "and `kubectl create token NAME --audience {0}` makes one",
                audience);
  }
  api::ClusterUser user{status["user"]["username"].string()};
  for (const kube::Json& group : status["user"]["groups"].items())
    user.groups.push_back(group.string());
  return user;
}

}  // namespace

Result<> TokenReviewer::Connect(const std::string& kubeconfig, const std::string& context) {
  if (client_) return {};
  BERTH_ASSIGN(kube::Access access, kube::FindAccess(kubeconfig, context));
  BERTH_ASSIGN(client_, kube::Client::Open(loop_, std::move(access)));
  return {};
}

Subscription TokenReviewer::Review(const std::string& token, const std::string& audience,
                                   Callback<api::ClusterUser> done) {
  kube::Request request{
      .method = "POST",
      .path = "/apis/authentication.k8s.io/v1/tokenreviews",
      .body = fmt::format(R"({{"apiVersion":"authentication.k8s.io/v1","kind":"TokenReview",)"
                          R"("spec":{{"token":{},"audiences":[{}]}}}})",
                          kube::Quote(token), kube::Quote(audience))};
  return client_->Send(std::move(request), [this, audience, done = std::move(done)](
                                               const Result<kube::Response>& response) {
    if (response && response->status / 100 == 2) {
      problem_.clear();
      return done(ReadReview(response->body, audience));
    }
    const std::string problem = kube::FailureMessage(response);
    if (std::exchange(problem_, problem) != problem)
      LogWarning("cannot review Kubernetes tokens: {}", problem);
    done(Fail(ErrorCode::kUnavailable,
              "the server cannot ask its cluster about this token now: its log says why"));
  });
}

}  // namespace berth::daemon
