#include "backends/kubernetes/attempt.h"

#include <algorithm>
#include <utility>

#include "backends/kubernetes/in_pod/outfit.h"
#include "backends/kubernetes/inventory.h"
#include "backends/kubernetes/outcome.h"

namespace berth::backends::kubernetes {
namespace {

using internal::Ended;
using std::chrono::seconds;

constexpr std::string_view kStageAnnotation = "berth.dev/stage";
constexpr std::string_view kBinding = "binding";
constexpr std::string_view kWithdrawing = "withdrawing";

constexpr Duration kQuotaPause = seconds(5);
constexpr Duration kObstaclePause = seconds(2);
constexpr Duration kRemovalPatience = seconds(3);
constexpr Duration kRemovalPoll = std::chrono::milliseconds(10);

// Whether a refusal comes from the namespace's state just now, and not from the job.
bool WillPass(const std::string& refusal) {
  return refusal.contains("exceeded quota") || refusal.contains("status unknown for quota") ||
         refusal.contains("error looking up service account");
}

}  // namespace

Attempt::Attempt(Context context, Hooks hooks)
    : context_(Connect(std::move(context))),
      hooks_(std::move(hooks)),
      manifests_(site(), start()),
      patience_end_(context_.client.loop().Now() + kRemovalPatience),
      gate_(context_),
      inquiry_(context_, replicas_),
      step_(context_.client, context_.wake,
            [this](const std::string& problem) { replicas_.front().Report(problem); }),
      must_find_service_(start().resumed()),
      stopping_(start().stopping()) {
  for (int i = 0; i < start().replicas_size(); ++i) {
    by_pod_name_[PodName(site(), start(), i)] = &replicas_.emplace_back(context_, i);
  }
  const auto pods = context_.view.own_pods().find(site().id);
  if (start().resumed() && pods != context_.view.own_pods().end()) {
    for (const auto& [uid, pod] : pods->second) {
      if (by_pod_name_.contains(pod.name)) by_pod_name_[pod.name]->Adopt(pod);
    }
  }
  if (NeedsShim(start())) delivery_.emplace(context_, replicas_);
  Wake();
}

Context Attempt::Connect(Context context) {
  context.wake = [this] { Wake(); };
  context.refused = [this](int replica, const kube::Response& response) {
    OnRefused(replica, response);
  };
  return context;
}

std::shared_ptr<Doorway> Attempt::FindDoorway(uint32_t replica) const {
  return replica < replicas_.size() ? replicas_[replica].doorway() : nullptr;
}

void Attempt::Stop(const internal::Stop& stop) {
  stopping_ = true;
  for (Replica& replica : replicas_) {
    if (std::ranges::count(stop.lost_nodes(), replica.node()) == 0) continue;
    replica.Abandon("its node was given up on");
  }
  Wake();
}

void Attempt::Warn(int signal) {
  warner_.emplace(context_, replicas_, signal);
  Wake();
}

void Attempt::ConfirmOutput(const internal::OutputSaved& saved) {
  if (saved.replica() < replicas_.size()) replicas_[saved.replica()].ConfirmOutput(saved.cursor());
}

void Attempt::Observe(const OwnPod& pod, bool gone) {
  if (const auto found = by_pod_name_.find(pod.name); found != by_pod_name_.end()) {
    found->second->Observe(pod, gone);
    Wake();
  }
}

void Attempt::OnViewChanged(bool relisted) {
  if (relisted) std::ranges::for_each(replicas_, &Replica::Doubt);
  Wake();
}

void Attempt::Wake() {
  if (!waking_) waking_ = context_.client.loop().After(Duration::zero(), [this] { Reconcile(); });
}

void Attempt::Reconcile() {
  waking_.reset();
  if (must_find_service_ && !step_.busy()) FindService();
  if (!gate_.Recover() || must_find_service_) return;

  if (!withdrawal_ && !stopping_) CheckObstacles();
  if (withdrawal_) return Withdraw();

  for (Replica& replica : replicas_) replica.Follow(stopping_, gate_.shut());
  if (warner_ && committed_) warner_->Advance(service_uid_);
  // Once a replica has ended, only a gang that has begun to run goes on starting.
  const bool doomed =
      std::ranges::any_of(replicas_, &Replica::ending) && (!committed_ || gate_.shut());
  const bool all_ended = std::ranges::all_of(replicas_, &Replica::ended);
  if (stopping_ || doomed || all_ended) {
    delivery_.reset();
    if (all_ended) hooks_.on_ended();
    return;
  }
  if (!committed_) return Prepare();
  if (context_.view.current()) std::ranges::for_each(replicas_, &Replica::Bind);
  if (delivery_) delivery_->Advance();
  gate_.Advance(replicas_, manifests_, service_uid_);
  inquiry_.Advance();
}

void Attempt::CheckObstacles() {
  for (const Replica& replica : replicas_) {
    std::string obstacle = replica.Obstacle();
    if (obstacle.empty()) continue;
    if (!CanWithdraw()) return;
    BeginWithdrawal(std::move(obstacle), kObstaclePause);
    if (replica.FailedByKubelet()) withdrawal_->set_node(replica.node());
    return;
  }
}

void Attempt::FindService() {
  step_.Send({.path = site().Path("services")}, [this](const kube::Response& response) {
    if (!response.ok() && response.status != 404) {
      // Without the mark there is no telling what ran.
      replicas_.front().Report(kube::RefusalMessage(response));
      return step_.Pause();
    }
    must_find_service_ = false;
    const kube::JsonDocument service(response.body);
    const kube::Json metadata = service.root()["metadata"];
    const std::string_view stage = metadata["annotations"][kStageAnnotation].text();
    service_uid_ = metadata["uid"].text();
    if (stage == kWithdrawing) {
      BeginWithdrawal("its start was called off", kObstaclePause);
    } else if (stage == kBinding || std::ranges::any_of(replicas_, &Replica::MayHaveRun)) {
      committed_ = true;
      std::ranges::for_each(replicas_, &Replica::AssumeBound);
    }
  });
}

void Attempt::Prepare() {
  if (step_.busy()) return;
  if (service_uid_.empty()) return CreateService();
  if (HasGang(start()) && !has_gang_secret_) return CreateGangSecret();
  if (delivery_ && !delivery_->Prepare()) return;
  for (Replica& replica : replicas_) replica.Create(manifests_, service_uid_);
  const bool all_created =
      std::ranges::all_of(replicas_, [](const Replica& each) { return each.pod() != nullptr; });
  if (all_created && Recount() && context_.view.current()) Commit();
}

void Attempt::CreateService() {
  // Finished pods and their Service count against quotas for as long as they exist.
  Loop& loop = context_.client.loop();
  if (loop.Now() < patience_end_ && hooks_.awaits_removal(start())) {
    waiting_ = loop.After(kRemovalPoll, [this] { Wake(); });
    return;
  }
  step_.Send({.method = "POST",
              .path = kube::CorePath(site().name_space, "services"),
              .body = manifests_.Service()},
             [this](const kube::Response& response) {
               if (response.ok()) {
                 service_uid_ = kube::JsonDocument(response.body).root()["metadata"]["uid"].text();
               } else if (response.status == 409) {
                 must_find_service_ = true;
                 step_.Pause();
               } else {
                 OnRefused(0, response);
               }
             });
}

// It goes with the Service, so Berth needs no right to read or delete Secrets.
void Attempt::CreateGangSecret() {
  step_.Send({.method = "POST",
              .path = kube::CorePath(site().name_space, "secrets"),
              .body = manifests_.GangSecret(service_uid_)},
             [this](const kube::Response& response) {
               const kube::JsonDocument status(response.body);
               has_gang_secret_ =
                   response.ok() || status.root()["reason"].text() == "AlreadyExists";
               if (has_gang_secret_) return;
               response.status == 409 ? step_.Pause() : OnRefused(0, response);
             });
}

// False if admission made a pod larger than the room that was planned for it.
bool Attempt::Recount() {
  std::vector<internal::Demand> admitted;
  for (const auto& role : start().roles()) admitted.push_back(role.planned());
  bool larger = false;
  for (int i = 0; i < start().replicas_size(); ++i) {
    larger |=
        RaiseDemand(admitted[start().replicas(i).role()], ToDemand(replicas_[i].pod()->requests));
  }
  if (!larger) return true;
  BeginWithdrawal("the cluster's admission rules made its pods larger than planned", {});
  withdrawal_->mutable_admitted()->Add(admitted.begin(), admitted.end());
  return false;
}

void Attempt::Mark(std::string_view stage, std::function<void(const kube::Response&)> done) {
  step_.Send(Annotate(site().Path("services"), kStageAnnotation, stage), std::move(done));
}

void Attempt::Commit() {
  Mark(kBinding, [this](const kube::Response& response) {
    committed_ = response.ok();
    if (response.status == 404 && CanWithdraw()) {
      BeginWithdrawal("its Service was deleted before it started", kObstaclePause);
    } else if (!committed_) {
      OnRefused(0, response);
    }
  });
}

void Attempt::OnRefused(int replica, const kube::Response& response) {
  if (withdrawal_) return;
  std::string message = kube::RefusalMessage(response);
  if (WillPass(message) && CanWithdraw()) return BeginWithdrawal(std::move(message), kQuotaPause);
  replicas_[replica].End(MakeEnded(Ended::START_FAILED, std::move(message)));
}

bool Attempt::CanWithdraw() const {
  return std::ranges::none_of(replicas_, [this](const Replica& replica) {
    return replica.ending() || replica.started() || (!gate_.shut() && replica.MayHaveRun());
  });
}

void Attempt::BeginWithdrawal(std::string message, Duration pause) {
  if (withdrawal_) return;
  *withdrawal_.emplace().mutable_key() = start().key();
  withdrawal_->set_message(std::move(message));
  withdrawal_->set_pause_micros(pause.count());
  Wake();
}

void Attempt::Withdraw() {
  delivery_.reset();
  // A request that is still under way could create something after the removal.
  if (removal_ || step_.busy() || gate_.busy() || std::ranges::any_of(replicas_, &Replica::busy)) {
    return;
  }
  if (!withdrawal_marked_ && !service_uid_.empty()) {
    // So that a restarted server does not take the pods that are missing for lost.
    return Mark(kWithdrawing, [this](const kube::Response&) { withdrawal_marked_ = true; });
  }
  removal_ = std::make_unique<Removal>(context_.client, site(), Removal::Pods::kAtOnce,
                                       [this] { FinishWithdrawal(); });
}

void Attempt::FinishWithdrawal() {
  if (stopping_) {
    for (Replica& replica : replicas_) replica.End(MakeEnded(Ended::STOPPED, ""));
    return;
  }
  std::ranges::for_each(replicas_, &Replica::Release);
  hooks_.on_withdrawn();
  internal::Event event;
  *event.mutable_withdrawn() = *withdrawal_;
  context_.emit(event);
}

}  // namespace berth::backends::kubernetes
