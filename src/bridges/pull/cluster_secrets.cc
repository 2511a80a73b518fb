#include "bridges/pull/cluster_secrets.h"

#include <vector>

#include "base/text.h"
#include "kube/json.h"
#include "net/base64.h"

namespace berth::bridges::pull {
namespace {

std::string DataOf(const Secret& secret) {
  std::vector<std::string> fields;
  fields.reserve(secret.data.size());
  for (const auto& [key, value] : secret.data) {
    fields.push_back(fmt::format(R"({}:"{}")", kube::Quote(key), net::EncodeBase64(value)));
  }
  return fmt::format(R"("data":{{{}}})", Join(fields, ","));
}

bool HasStatus(const Result<kube::Response>& got, int status) {
  return got && got->status == status;
}

}  // namespace

Result<> ClusterSecrets::Connect() {
  if (client_) return {};
  BERTH_ASSIGN(kube::Access access,
               kube::FindAccess(context_.cluster->kubeconfig, context_.cluster->context));
  access.read_only = context_.cluster->observes;
  access.leave = context_.cluster->leave;
  BERTH_ASSIGN(client_, kube::Client::Open(context_.loop, std::move(access)));
  return {};
}

Result<std::string> ClusterSecrets::DefaultNamespace() {
  BERTH_TRY(Connect());
  return client_->access().name_space;
}

void ClusterSecrets::Ensure(const Secret& secret, Duration trust, const Callback<>& done) {
  if (!context_.cluster) return done({});
  if (const Result<> connected = Connect(); !connected) return done(connected);
  const std::string path = kube::CorePath(secret.name_space, "secrets", secret.name);
  const std::string data = DataOf(secret);
  const Time oldest = context_.loop.Now() - trust;
  std::erase_if(written_, [oldest](const auto& each) { return each.second.time < oldest; });
  if (written_.contains(path) && written_.at(path).data == data) return done({});

  const auto finish = [this, secret, path, data, done](const Result<kube::Response>& got) {
    if (!got || !got->ok()) {
      return done(Fail(ErrorCode::kUnavailable, "cannot write the Secret {}/{}: {}",
                       secret.name_space, secret.name, kube::FailureMessage(got)));
    }
    written_[path] = {data, context_.loop.Now()};
    done({});
  };
  // A patch that changes nothing is not stored.
  Send({.method = "PATCH", .path = path, .body = fmt::format("{{{}}}", data)},
       [this, secret, data, finish](const Result<kube::Response>& got) {
         if (HasStatus(got, 404)) return Create(secret, data, finish);
         finish(got);
       });
}

void ClusterSecrets::Create(const Secret& secret, const std::string& data,
                            const Callback<kube::Response>& done) {
  const kube::Request create{
      .method = "POST",
      .path = kube::CorePath(secret.name_space, "secrets"),
      .body = fmt::format(R"({{"metadata":{{"name":{},"labels":{}}},"type":{},{}}})",
                          kube::Quote(secret.name), R"({"app.kubernetes.io/managed-by":"berth"})",
                          kube::Quote(secret.type), data)};
  Send(create, [this, secret, create, done](const Result<kube::Response>& got) {
    if (!HasStatus(got, 404) || secret.namespace_manager.empty()) return done(got);
    Send({.method = "POST",
          .path = "/api/v1/namespaces",
          .body =
              fmt::format(R"({{"metadata":{{"name":{},"labels":{{"managed-by":{}}}}}}})",
                          kube::Quote(secret.name_space), kube::Quote(secret.namespace_manager))},
         [this, create, done](const Result<kube::Response>& made) {
           if (!made || (!made->ok() && made->status != 409)) return done(made);
           Send(create, done);
         });
  });
}

void ClusterSecrets::Send(kube::Request request, Callback<kube::Response> done) {
  const uint64_t number = ++last_call_;
  calls_[number] = client_->Send(
      std::move(request), [this, number, done = std::move(done)](Result<kube::Response> got) {
        // The call owns this closure.
        const kube::Call call = std::move(calls_.extract(number).mapped());
        done(std::move(got));
      });
}

}  // namespace berth::bridges::pull
