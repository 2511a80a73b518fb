#include "backends/kubernetes/kubernetes_backend.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "backends/kubernetes/attempt.h"
#include "backends/kubernetes/cluster_view.h"
#include "backends/kubernetes/in_pod/pod_tools.h"
#include "backends/kubernetes/in_pod/sessions.h"
#include "backends/kubernetes/leased_backend.h"
#include "backends/kubernetes/preparation/preparing_backend.h"
#include "backends/kubernetes/providers/usher.h"
#include "backends/kubernetes/removal.h"
#include "backends/kubernetes/service_census.h"
#include "backends/kubernetes/workloads/pod_scheduler.h"
#include "base/log.h"
#include "kube/access.h"

namespace berth::backends {
namespace kubernetes {
namespace {

class KubernetesBackend final : public control::Backend {
 public:
  KubernetesBackend(std::unique_ptr<kube::Client> client, const KubernetesOptions& options)
      : client_(std::move(client)),
        options_(options),
        install_id_(options.install_id),
        name_space_(client_->access().name_space) {}

  control::BackendTraits traits() const override {
    return {.name = "kubernetes", .runs_images = true, .observes = client_->access().read_only};
  }

  void Connect(EventSink sink) override {
    emit_ = std::move(sink);
    view_.emplace(
        *client_, install_id_,
        ClusterView::Listener{
            .emit = emit_,
            .on_own_pod = [this](AttemptId id, const OwnPod& pod,
                                 bool gone) { OnOwnPod(id, pod, gone); },
            .on_change = [this](bool relisted) { OnViewChanged(relisted); },
            .take_pod = [this](kube::Json pod) { return usher_->Take(pod) || pods_->Take(pod); },
            .on_pod_gone =
                [this](const std::string& uid) {
                  usher_->OnPodGone(uid);
                  pods_->OnPodGone(uid);
                },
            .on_rules_changed =
                [this](const std::string& uid) {
                  usher_->OnRulesChanged(uid);
                  pods_->OnRulesChanged(uid);
                }});
    tools_.emplace(*client_, options_, emit_);
    sessions_.emplace(*client_, tools_->credentials, emit_,
                      [this](const auto& open) { return FindDoorway(open); });
    usher_.emplace(*client_, *view_, install_id_, emit_);
    pods_.emplace(*client_, *view_, emit_, [this] { DrainSoon(); });
    DrainSoon();
  }

  // Commands wait for the next turn of the loop, since the sink may send them from inside an
  // attempt, and for the first lists, since those show what an earlier server left.
  void Send(const internal::Command& command) override {
    // Were this queued, it could start afresh an attempt that is withdrawn in the meantime.
    if (command.has_start() && IsStarted(command.start().key())) return;
    if (command.has_configure()) {
      config_ = command.configure();
    } else {
      commands_.push_back(command.SerializeAsString());
    }
    DrainSoon();
  }

 private:
  Attempt* Find(const internal::AttemptKey& key) const {
    const auto found = attempts_.find(AttemptId::Of(key));
    return found == attempts_.end() ? nullptr : found->second.get();
  }

  bool IsStarted(const internal::AttemptKey& key) const {
    return Find(key) != nullptr || pods_->HasStarted(key.job());
  }

  Result<std::shared_ptr<Doorway>> FindDoorway(const internal::SessionCommand::Open& open) const {
    if (pods_->HasStarted(open.key().job())) {
      return Invalid("someone else made this job's pods; reach them with kubectl");
    }
    const Attempt* attempt = Find(open.key());
    if (auto found = attempt == nullptr ? nullptr : attempt->FindDoorway(open.replica()))
      return found;
    return Invalid("the replica is not running");
  }

  void DrainSoon() {
    if (!draining_) draining_ = client_->loop().After(Duration::zero(), [this] { Drain(); });
  }

  void Drain() {
    draining_.reset();
    withdrawn_.clear();
    if (config_) Configure(*std::exchange(config_, std::nullopt));
    listed_ |= view_->current() && pods_->settled();
    for (internal::Command command; listed_ && !commands_.empty(); commands_.pop_front()) {
      command.ParseFromString(commands_.front());
      Execute(command);
    }
    const std::string problem = view_->current() && !listed_
                                    ? "still reading the objects that define gangs"
                                    : view_->problem();
    if (reported_problem_ == problem) return;
    if (problem.empty() && !pods_->Report()) return DrainSoon();
    reported_problem_ = problem;
    LogInfo("Kubernetes: {}", problem.empty() ? "up to date" : problem);
    internal::Event event;
    event.mutable_health()->set_problem(*reported_problem_);
    emit_(event);
  }

  void Configure(const v1::Config& config) {
    const std::string& configured = config.kubernetes().namespace_();
    name_space_ = configured.empty() ? client_->access().name_space : configured;
    view_->SelectNodes(config.kubernetes().node_selector());
    if (pods_->Configure(config)) view_->RelistPods();
  }

  void Execute(const internal::Command& command) {
    if (command.has_start()) {
      command.start().workload().empty() ? Start(command.start()) : pods_->Start(command.start());
    } else if (command.has_verdict()) {
      pods_->Judge(command.verdict());
    } else if (command.has_seat()) {
      usher_->Seat(command.seat());
    } else if (command.has_stop()) {
      Attempt* attempt = Find(command.stop().key());
      attempt != nullptr ? attempt->Stop(command.stop()) : pods_->Stop(command.stop());
    } else if (command.has_output_saved()) {
      const internal::OutputSaved& saved = command.output_saved();
      if (Attempt* attempt = Find(saved.key())) attempt->ConfirmOutput(saved);
    } else if (command.has_warn()) {
      if (Attempt* attempt = Find(command.warn().key())) attempt->Warn(command.warn().signal());
    } else if (command.has_upload_part()) {
      tools_->uploads.OnPart(command.upload_part());
    } else if (command.has_session()) {
      sessions_->Execute(command.session());
    } else if (command.has_forget()) {
      Forget(command.forget());
    } else if (command.has_sweep()) {
      Sweep();
    }
  }

  // An attempt stays in the namespace where its pods are, whatever the config says by now.
  Site Locate(AttemptId id) const {
    return {install_id_, view_->own_pods().at(id).begin()->second.name_space, id};
  }

  void Start(const internal::Start& start) {
    if (Find(start.key()) != nullptr) return;
    const AttemptId id = AttemptId::Of(start.key());
    removals_.erase(id);
    leaving_.erase(id);
    const Site site =
        start.resumed() && view_->own_pods().contains(id)
            ? Locate(id)
            : Site{install_id_, start.namespace_().empty() ? name_space_ : start.namespace_(), id};
    attempts_[id] = std::make_unique<Attempt>(
        Context{.client = *client_,
                .view = *view_,
                .tools = *tools_,
                .emit = emit_,
                .site = site,
                .start = start},
        Attempt::Hooks{
            .awaits_removal = [this](const internal::Start& next) { return AwaitsRemoval(next); },
            .on_ended = [this, id] { NoteLeaving(*attempts_.at(id)); },
            .on_withdrawn =
                [this, id] {
                  withdrawn_.push_back(std::move(attempts_.extract(id).mapped()));
                  DrainSoon();
                }});
  }

  void NoteLeaving(const Attempt& attempt) {
    std::set<std::string>& nodes = leaving_[attempt.site().id];
    for (const auto& replica : attempt.start().replicas()) nodes.insert(replica.node());
  }

  bool AwaitsRemoval(const internal::Start& start) const {
    return std::ranges::any_of(leaving_, [&start](const auto& leaving) {
      return std::ranges::any_of(start.replicas(), [&leaving](const auto& replica) {
        return leaving.second.contains(replica.node());
      });
    });
  }

  void Forget(const internal::AttemptKey& key) {
    const AttemptId id = AttemptId::Of(key);
    const Attempt* attempt = Find(key);
    if (attempt == nullptr) {
      // A workload, or an attempt that was withdrawn, has left nothing.
      if (view_->own_pods().contains(id)) Remove(Locate(id));
      return;
    }
    NoteLeaving(*attempt);
    Remove(attempt->site());
    attempts_.erase(id);
  }

  void Remove(const Site& site) {
    if (removals_.contains(site.id)) return;
    removals_[site.id] =
        std::make_unique<Removal>(*client_, site, Removal::Pods::kGracefully, [this, id = site.id] {
          leaving_.erase(id);
          removals_.erase(id);
        });
  }

  void Sweep() {
    for (const auto& [id, pods] : view_->own_pods()) {
      if (!attempts_.contains(id)) Remove(Locate(id));
    }
    census_.emplace(*client_, install_id_, name_space_, [this](const Site& site) {
      if (!attempts_.contains(site.id)) Remove(site);
    });
  }

  void OnOwnPod(AttemptId id, const OwnPod& pod, bool gone) {
    if (gone) stray_deletions_.erase(pod.uid);
    if (const auto attempt = attempts_.find(id); attempt != attempts_.end()) {
      attempt->second->Observe(pod, gone);
    } else if (census_ && !gone && !pod.deleting && !removals_.contains(id)) {
      // A creation whose answer was lost can land after its attempt has been removed.
      stray_deletions_[pod.uid] = client_->Send(
          DeletePod(pod), [](const Result<kube::Response>& /*next_sweep_retries*/) {});
    }
  }

  void OnViewChanged(bool relisted) {
    for (const auto& [id, attempt] : attempts_) attempt->OnViewChanged(relisted);
    DrainSoon();
  }

  const std::unique_ptr<kube::Client> client_;
  const KubernetesOptions options_;
  const std::string install_id_;
  std::string name_space_;
  EventSink emit_;
  std::optional<ClusterView> view_;
  std::optional<Usher> usher_;
  std::optional<PodScheduler> pods_;
  std::optional<PodTools> tools_;
  std::optional<Sessions> sessions_;
  bool listed_ = false;
  std::optional<std::string> reported_problem_;

  // It says which pods to keep of the first list, so it does not wait for that.
  std::optional<v1::Config> config_;
  // As bytes, since a pass may start many thousands of jobs.
  std::deque<std::string> commands_;
  Subscription draining_;
  std::map<AttemptId, std::unique_ptr<Attempt>> attempts_;
  std::vector<std::unique_ptr<Attempt>> withdrawn_;
  std::map<AttemptId, std::unique_ptr<Removal>> removals_;
  // The nodes of attempts that have ended, until their pods are deleted.
  std::map<AttemptId, std::set<std::string>> leaving_;

  // Set once the sweep has begun.
  std::optional<ServiceCensus> census_;
  std::map<std::string, kube::Call> stray_deletions_;
};

}  // namespace
}  // namespace kubernetes

Result<std::unique_ptr<control::Backend>> OpenKubernetesBackend(net::EventLoop& loop,
                                                                const KubernetesOptions& options) {
  BERTH_ASSIGN(kube::Access access, kube::FindAccess(options.kubeconfig, options.context));
  access.read_only = options.observe;
  access.leave = options.leave;
  BERTH_ASSIGN(auto client, kube::Client::Open(loop, std::move(access)));
  kube::Client& shared_client = *client;
  auto backend = std::make_unique<kubernetes::KubernetesBackend>(std::move(client), options);
  if (options.observe) return backend;
  return kubernetes::UnderLease(
      kubernetes::WithPreparation(std::move(backend), shared_client, options), shared_client,
      options);
}

}  // namespace berth::backends
