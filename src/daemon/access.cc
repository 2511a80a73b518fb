#include "daemon/access.h"

#include "control/controller.h"
#include "schema/config_rules_access.h"

namespace berth::daemon {
namespace {

void LocateDeed(control::Service& service, control::Deed deed, const api::Auditor::Write& write) {
  if (const control::JobRecord* job = service.controller().jobs().Find(deed.job)) {
    return write(control::Deed::On(*job, deed.method, deed.detail));
  }
  v1::JobRequest request;
  request.set_id(deed.job);
  service.GetJob({.role = control::Role::kViewer}, request,
                 [deed = std::move(deed), write](const Result<v1::Job>& job) mutable {
                   if (job) deed.queue = job->queue();
                   if (job && job->has_task()) deed.PutUnderArray(job->task());
                   write(deed);
                 });
}

}  // namespace

Access::Access(net::EventLoop& loop, const ServerOptions& options, control::Service& service,
               remote::Fleet& fleet)
    : options_(options),
      reviewer_(loop),
      tokens_(loop, service.journal(), service.rules(),
              [&fleet](const std::string& pool) { return fleet.CheckPool(pool); }),
      authenticator_(
          loop, tokens_, service.rules(),
          {options.service.server_uid, options.service.tenancy == control::Tenancy::kShared},
          [&fleet](std::string_view secret) { return fleet.Recognise(secret); },
          [this](const std::string& token, const std::string& audience,
                 Callback<api::ClusterUser> done) {
            return reviewer_.Review(token, audience, std::move(done));
          }),
      throttle_(loop),
      auditor_(loop, service.journal(), std::bind_front(LocateDeed, std::ref(service))) {}

Result<> Access::Check(const v1::Config& config) {
  for (int i = 0; i < config.access().grants_size(); ++i) {
    const v1::GrantConfig& grant = config.access().grants(i);
    const std::string field = fmt::format("access.grants[{}]", i);
    if (api::NamesAccounts(grant) && options_.service.tenancy != control::Tenancy::kShared) {
      return Refuse(field,
                    "{} names accounts or groups, and only a shared server admits those: start it "
                    "with --shared, or give them tokens",
                    field);
    }
    if (!schema::NamesClusterUsers(grant)) continue;
    if (options_.backend != kKubernetesBackend) {
      return Refuse(field,
                    "{} names users of a cluster, and this server has none: start it with "
                    "--kubeconfig, or give them tokens",
                    field);
    }
    BERTH_TRY(reviewer_.Connect(options_.kubeconfig, options_.kube_context));
  }
  return {};
}

void Access::Configure(const v1::Config& config) {
  tokens_.Configure(config.access());
  authenticator_.Configure(config.access());
  throttle_.Configure(config.limits());
}

}  // namespace berth::daemon
