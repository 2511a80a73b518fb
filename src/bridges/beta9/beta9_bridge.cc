#include "bridges/beta9/beta9_bridge.h"

#include <optional>
#include <utility>

#include "api/dispatcher.h"
#include "bridges/beta9/containers.h"
#include "bridges/beta9/request.h"
#include "bridges/job_errands.h"
#include "bridges/principal.h"

namespace berth::bridges::beta9 {
namespace {

// Of the protocol, as beta9's own scheduler gives it.
constexpr const char* kProtocolVersion = "0.1.0";
// Followed by a user as whom the bridge has acted. The value is unused.
constexpr std::string_view kOwnerSetting = "bridge/beta9/owner/";

Error TurnedOff() {
  return {ErrorCode::kRefused,
          "the beta9 bridge is off: ask an operator to add bridges.beta9 to the config"};
}

class Beta9Bridge final : public Bridge {
 public:
  explicit Beta9Bridge(const Context& context) : context_(context) {}

  void Attach(control::Service& service, api::Dispatcher& dispatcher) override {
    service_ = &service;
    dispatcher_ = &dispatcher;
    std::vector<std::string> owners;
    for (const auto& [name, unused] : context_.stored.settings) {
      if (name.starts_with(kOwnerSetting)) owners.push_back(name.substr(kOwnerSetting.size()));
    }
    containers_.emplace(context_.loop, service, std::move(owners));

    const auto* methods = scheduler::VersionRequest::descriptor()->file()->service(0);
    dispatcher.Add({.descriptor = methods->FindMethodByName("GetVersion"),
                    .least_role = control::Role::kViewer,
                    .run = [this](const auto& /*caller*/, const auto& /*request*/,
                                  const api::CallPtr& call) { GetVersion(call); },
                    .reach = api::Reach::kSomeQueue});
    api::Method run{.descriptor = methods->FindMethodByName("RunContainer"),
                    .least_role = control::Role::kUser};
    run.keeps_unknown_fields = true;
    run.reach = api::Reach::kSomeQueue;
    run.audited = api::Audited::kFailures;
    run.run = [this](const control::Principal& caller, const api::Message& request,
                     const api::CallPtr& call) {
      RunContainer(caller, dynamic_cast<const scheduler::RunContainerRequest&>(request), call);
    };
    dispatcher.Add(std::move(run));
  }

  void Configure(const v1::Config& config) override {
    config_.reset();
    if (!config.bridges().has_beta9()) return;
    config_ = config.bridges().beta9();
    owner_ = BridgePrincipal(kBridgeName, config_->user());
    service_->journal().Changes().settings[std::string(kOwnerSetting) + owner_.name] = "1";
  }

  std::string Problem() const override {
    if (!config_ || dispatcher_->has_grpc()) return "";
    return "beta9: no client can reach it: start the server with --grpc-listen";
  }

  // A server that was down at the deadline may place the job before it has read that.
  bool Filter(internal::Command& command) override {
    if (command.start().bridge() != kBridgeName) return true;
    internal::Start& start = *command.mutable_start();
    v1::Role& role = *start.mutable_roles(0)->mutable_spec();
    const std::optional<Time> deadline = DeadlineOf(role);
    role.mutable_env()->erase(kDeadlineVariable);
    if (deadline && start.key().attempt() == 0 &&
        Time(Duration(start.start_micros())) > *deadline) {
      start.set_stopping(true);
      context_.loop.Post(
          [this, job = start.key().job()] { CancelFor(*service_, job, kTimeoutCause); });
    }
    return true;
  }

 private:
  void GetVersion(const api::CallPtr& call) const {
    if (!config_) return call->Fail(TurnedOff());
    scheduler::VersionResponse response;
    response.set_version(kProtocolVersion);
    call->Answer(response);
  }

  void RunContainer(const control::Principal& caller, const scheduler::RunContainerRequest& request,
                    const api::CallPtr& call) {
    const std::string queue = config_ && config_->has_queue() ? config_->queue() : "default";
    if (config_ && !caller.MayActFor(owner_.name, queue)) {
      return call->Fail(
          {ErrorCode::kDenied,
           fmt::format("containers run as {0} in queue {2}, and this token is {1}'s: ask for one "
                       "from `berth token create --user {0} --queue {2}`",
                       owner_.name, caller.name, queue)});
    }
    const Callback<> answer = [weak = std::weak_ptr(call)](const Result<>& queued) {
      scheduler::RunContainerResponse response;
      response.set_success(queued.has_value());
      if (!queued) response.set_error(DescribeRefusal(queued.error()));
      if (const api::CallPtr open = weak.lock()) open->Answer(response);
    };
    if (!config_) return answer(std::unexpected(TurnedOff()));
    const Result<v1::JobSpec> job = ToJob(request, *config_, context_.loop.Now());
    if (!job) return answer(std::unexpected(job.error()));
    containers_->Run(owner_, *job, answer);
  }

  const Context& context_;
  control::Service* service_ = nullptr;
  const api::Dispatcher* dispatcher_ = nullptr;
  std::optional<v1::Beta9Config> config_;
  control::Principal owner_;
  std::optional<Containers> containers_;
};

}  // namespace

std::unique_ptr<Bridge> MakeBridge(const Context& context) {
  return std::make_unique<Beta9Bridge>(context);
}

}  // namespace berth::bridges::beta9
