#include "bridges/monarch/monarch_bridge.h"

#include <optional>
#include <utility>

#include "bridges/job_errands.h"
#include "bridges/monarch/names.h"
#include "bridges/monarch/reconciler.h"
#include "bridges/own_cluster.h"

namespace berth::bridges::monarch {
namespace {

class MonarchBridge final : public Bridge {
 public:
  explicit MonarchBridge(const Context& context)
      : context_(context), gangs_([this](const std::string& mesh) {
          if (reconciler_) reconciler_->Touch(mesh);
        }) {}

  void Attach(control::Service& service, api::Dispatcher& /*dispatcher*/) override {
    service_ = &service;
  }

  void Configure(const v1::Config& config) override {
    config_.reset();
    problem_.clear();
    if (config.bridges().has_monarch()) {
      config_ = config;
      if (const Result<> opened = OpenClient(); !opened) problem_ = opened.error().message;
    }
    Follow();
  }

  std::string Problem() const override {
    const std::string problem = reconciler_ ? reconciler_->Problem() : problem_;
    return problem.empty() ? "" : "monarch: " + problem;
  }

  bool Filter(internal::Command& command) override {
    gangs_.Observe(command);
    return true;
  }

  bool FilterEvent(internal::Event& event) override {
    const std::optional<std::string> gang = Gangs::Of(event.workload().gang());
    if (!gang || !config_) return true;
    const std::string mesh = *MeshOfGang(*gang);
    const v1::MonarchConfig& own = config_->bridges().monarch();
    internal::Workload& workload = *event.mutable_workload();
    workload.set_bridge(kBridgeName);
    workload.set_owner(own.has_user() ? own.user() : kBridgeName);
    workload.set_name(mesh.substr(mesh.find('/') + 1));
    // Otherwise a mesh of one rank could be patched to go before all that waits.
    if (workload.repairs() && reconciler_ && reconciler_->IsGrowing(mesh)) {
      workload.set_repairs(false);
    }
    return true;
  }

  void Observe(const internal::Event& event) override {
    gangs_.Observe(event);
    if (cluster_.Observe(event)) Follow();
  }

 private:
  Result<> OpenClient() {
    if (!context_.cluster) return Invalid("it needs a cluster: start the server with --kubeconfig");
    if (context_.cluster->observes) return Invalid("it makes no pods under --observe");
    if (client_) return {};
    BERTH_ASSIGN(kube::Access access,
                 kube::FindAccess(context_.cluster->kubeconfig, context_.cluster->context));
    access.leave = context_.cluster->leave;
    BERTH_ASSIGN(client_, kube::Client::Open(context_.loop, std::move(access)));
    return {};
  }

  // Another server may act while this one does not, so each turn starts from fresh lists.
  void Follow() {
    if (!config_ || !client_ || !cluster_.is_current()) return reconciler_.reset();
    Policy policy(*config_, client_->access().name_space);
    if (reconciler_) return reconciler_->SetPolicy(std::move(policy));
    reconciler_.emplace(
        *client_, gangs_, std::move(policy),
        [this](control::JobId job, const std::string& cause) { CancelFor(*service_, job, cause); });
  }

  const Context& context_;
  control::Service* service_ = nullptr;
  // Unset while the bridge is off.
  std::optional<v1::Config> config_;
  std::string problem_;
  OwnCluster cluster_;
  Gangs gangs_;
  std::unique_ptr<kube::Client> client_;
  std::optional<Reconciler> reconciler_;
};

}  // namespace

std::unique_ptr<Bridge> MakeBridge(const Context& context) {
  return std::make_unique<MonarchBridge>(context);
}

}  // namespace berth::bridges::monarch
