#include "backends/kubernetes/replica.h"

#include <algorithm>
#include <utility>

#include "backends/kubernetes/in_pod/outfit.h"
#include "backends/kubernetes/in_pod/pod_tools.h"
#include "backends/kubernetes/outcome.h"

namespace berth::backends::kubernetes {
namespace {

using internal::Ended;
using std::chrono::seconds;

// What a kubelet gets, beyond the grace, to report that a container has ended.
constexpr Duration kTerminationMargin = seconds(30);
// What it gets to report that a container which is being stopped had started after all.
constexpr Duration kStartReportDelay = seconds(10);
constexpr Duration kFirstNudgeInterval = seconds(1);
constexpr Duration kLastNudgeInterval = seconds(60);

}  // namespace

Replica::Replica(Context& context, int index)
    : context_(context),
      index_(index),
      nudge_interval_(kFirstNudgeInterval),
      reporter_(context, index),
      step_(context.client, context.wake, [this](const std::string& problem) { Report(problem); }) {
  exposed_ = started_ = context.start.replicas(index).state() != v1::Replica::starting;
}

std::string Replica::PodPath() const {
  const Site& site = context_.site;
  return kube::CorePath(site.name_space, "pods", PodName(site, context_.start, index_));
}

bool Replica::NodeIsGone() const {
  return context_.view.current() && !context_.view.HasNode(node());
}

bool Replica::MayHaveRun() const {
  return started_ || (exposed_ && !(bound_here_ && WasRefused(*pod_)));
}

std::string Replica::Obstacle() const {
  if (NodeIsGone()) return fmt::format("node {} went away", node());
  if (gone_ || (pod_ && pod_->deleting)) return "one of its pods was deleted before it started";
  if (!FailedByKubelet()) return "";
  return fmt::format("the kubelet of {} refused a pod: {}", node(), pod_->status.message);
}

void Replica::Adopt(const OwnPod& pod) {
  if (ended() || pod_) return;
  context_.view.Claim(pod.uid);
  const OwnPod* seen = context_.view.FindPod(context_.site.id, pod.uid);
  pod_ = pod;
  Observe(seen != nullptr ? *seen : pod, false);
}

void Replica::Observe(const OwnPod& pod, bool gone) {
  if (!pod_ || pod_->uid != pod.uid) return;
  if (!explanation_.empty() && DescribeWait(pod) != DescribeWait(*pod_)) explanation_.clear();
  pod_ = pod;
  gone_ |= gone;
  exposed_ |= !pod.node.empty();
  started_ |= HasStarted(pod.status);
}

void Replica::Doubt() {
  must_fetch_ |= pod_ && !gone_ && context_.view.FindPod(context_.site.id, pod_->uid) == nullptr;
}

void Replica::AssumeBound() {
  if (!pod_) gone_ = exposed_ = true;
}

void Replica::Create(const Manifests& manifests, const std::string& owner) {
  if (pod_ || must_fetch_ || busy()) return;
  const bool has_shim = NeedsShim(context_.start) && context_.tools.Shim();
  step_.Send({.method = "POST",
              .path = kube::CorePath(context_.site.name_space, "pods") + "?fieldValidation=Strict",
              .body = FitOut(manifests.Pod(index_, owner), context_.site, context_.start, index_,
                             has_shim ? context_.tools.Shim()->shared_name() : "")},
             [this](const kube::Response& response) {
               if (response.ok()) {
                 Adopt(ReadOwnPod(kube::JsonDocument(response.body).root()));
               } else if (response.status == 409) {
                 must_fetch_ = true;
               } else {
                 context_.refused(index_, response);
               }
             });
}

void Replica::Fetch() {
  step_.Send({.path = PodPath()}, [this](const kube::Response& response) {
    must_fetch_ = false;
    if (!response.ok() && response.status != 404) return context_.refused(index_, response);
    const kube::JsonDocument object(response.body);
    const OwnPod found = ReadOwnPod(object.root());
    if (pod_) {
      gone_ |= found.uid != pod_->uid;
    } else if (OwningAttempt(object.root(), context_.site.install_id) == context_.site.id &&
               found.node.empty()) {
      Adopt(found);
    } else {
      if (response.ok()) Report(fmt::format("waiting for an older pod named {} to go", found.name));
      step_.Pause();
    }
  });
}

void Replica::Bind() {
  if (!pod_ || !pod_->node.empty() || bound_here_ || gone_ || busy()) return;
  exposed_ = true;
  step_.Send(BindPod(pod_->name_space, pod_->name, pod_->uid, node()),
             [this](const kube::Response& response) {
               if (response.ok()) {
                 bound_here_ = true;
               } else if (response.status == 404 || response.status == 409) {
                 // Bound already, gone, or gated by a webhook: the pod itself will tell.
                 Report(kube::RefusalMessage(response));
                 must_fetch_ = true;
                 step_.Pause();
               } else {
                 context_.refused(index_, response);
               }
             });
}

void Replica::Nudge(bool gate_open) {
  if (gate_open && !std::exchange(nudged_through_, true)) {
    nudge_timer_.reset();
    nudge_interval_ = kFirstNudgeInterval;
  }
  if (!pod_ || nudge_timer_ || busy()) return;
  const kube::PodStatus& status = pod_->status;
  if (gate_open ? !IsHeldBy(status, context_.site.Name()) : !HasJustInitialised(status)) return;
  Loop& loop = context_.client.loop();
  step_.Send(Annotate(PodPath(), "berth.dev/nudged",
                      std::to_string(loop.Now().time_since_epoch().count())),
             [](const kube::Response& /*without_it_the_start_is_only_slower*/) {});
  nudge_timer_ = loop.After(nudge_interval_, [this] {
    nudge_timer_.reset();
    context_.wake();
  });
  nudge_interval_ = std::min(2 * nudge_interval_, kLastNudgeInterval);
}

void Replica::Follow(bool stopping, bool held) {
  if (ended()) return Quench();
  if (ending()) return;
  if (must_fetch_ && !busy()) Fetch();
  if (started_ && pod_) reporter_.Follow(*pod_);

  // The peers of an evicted replica may fail first. The stop that follows is then not its cause.
  taken_ |=
      pod_ && !stop_sent_ && ((pod_->deleting && !stopping) || !pod_->status.disruption.empty());
  const bool stopped = stopping && !taken_;
  if (auto outcome = Judge(stopped)) return End(*std::move(outcome));
  if (NodeIsGone()) return End(MakeEnded(Ended::LOST, fmt::format("node {} went away", node())));
  if (gone_) {
    return End(stopped ? MakeEnded(Ended::STOPPED, "")
                       : MakeEnded(Ended::LOST, "its pod was deleted"));
  }

  if (stopping) Stop(held);
  if (ending() || !pod_ || pod_->node.empty()) return;
  if (stop_sent_ || pod_->deleting) return AwaitTermination(stopped);
  if (IsHeldBy(pod_->status, context_.site.Name())) {
    return Report(control::kWaitsForPeers);
  }
  Report(explanation_.empty() ? DescribeWait(*pod_) : explanation_);
}

std::optional<Ended> Replica::Judge(bool stopping) const {
  if (!pod_) return std::nullopt;
  if (stopping || !pod_->status.has_other_containers || pod_->status.reason != "DeadlineExceeded") {
    return Outcome(*pod_, stopping);
  }
  // An earlier server quenched its sidecars, and did not live to record its end.
  OwnPod before = *pod_;
  before.status.reason.clear();
  return Outcome(before, false);
}

// Ends what is left of its pod, so that the room is free before the rest of the gang has ended.
void Replica::Quench() {
  if (quenched_ || !pod_ || pod_->finished || pod_->deleting || gone_ || busy()) return;
  if (!overdue_ && !(started_ && pod_->status.has_other_containers)) return;
  step_.Send(overdue_ ? DeletePod(*pod_) : ExpirePod(*pod_),
             [this](const kube::Response& /*its_removal_follows_anyway*/) { quenched_ = true; });
}

void Replica::Stop(bool held) {
  if (stop_sent_ || busy()) return;
  const bool unseen_by_kubelet = pod_ && !pod_->status.acknowledged && context_.view.current();
  if (!pod_ || (!started_ && (!exposed_ || held || unseen_by_kubelet))) {
    return End(MakeEnded(Ended::STOPPED, ""));
  }
  step_.Send(ExpirePod(*pod_), [this](const kube::Response& response) {
    stop_sent_ = response.ok();
    if (stop_sent_) return;
    step_.Send(DeletePod(*pod_), [this](const kube::Response&) { stop_sent_ = true; });
  });
}

// On a node that is down, termination never ends.
void Replica::AwaitTermination(bool stopping) {
  if (overdue_ && context_.view.current()) {
    std::string message = pod_->status.disruption;
    if (started_) {
      message = fmt::format("node {} does not answer, so the process may still run{}{}", node(),
                            message.empty() ? "" : "; ", message);
    }
    return End(MakeEnded(stopping && !started_ ? Ended::STOPPED : Ended::LOST, message));
  }
  if (termination_timer_) return;
  const Duration wait =
      started_ ? Duration(context_.start.grace_micros()) + kTerminationMargin : kStartReportDelay;
  termination_timer_ = context_.client.loop().After(wait, [this, was_started = started_] {
    overdue_ = was_started == started_;
    if (!overdue_) termination_timer_.reset();
    context_.wake();
  });
}

void Replica::Report(const std::string& wait) {
  if (!started_) reporter_.Wait(wait);
}

void Replica::Explain(std::string wait) {
  explanation_ = std::move(wait);
  context_.wake();
}

void Replica::End(Ended ended) {
  using enum Reporter::LastOutput;
  const bool by_itself = ended.cause() != Ended::LOST && pod_ && !pod_->deleting;
  const auto reachable = by_itself ? kInsist : kTryOnce;
  reporter_.End(std::move(ended), overdue_ || NodeIsGone() ? kGiveUp : reachable,
                [this] { Release(); });
}

void Replica::Abandon(const std::string& message) {
  if (ended()) return;
  overdue_ = true;
  End(MakeEnded(Ended::LOST, message));
}

void Replica::Release() {
  if (pod_) context_.view.Release(context_.site.id, pod_->uid);
}

}  // namespace berth::backends::kubernetes
