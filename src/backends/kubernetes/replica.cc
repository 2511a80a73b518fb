#include "backends/kubernetes/replica.h"

#include <algorithm>
#include <utility>

#include "backends/kubernetes/outcome.h"

namespace berth::backends::kubernetes {
namespace {

using internal::Ended;
using std::chrono::seconds;

// What a kubelet gets, beyond the grace, to report that a container has ended.
constexpr Duration kTerminationMargin = seconds(30);
// What it gets to report that a container which is being stopped had started after all.
constexpr Duration kStartReportDelay = seconds(10);
// How long a node that does not hand over a log is asked again.
constexpr Duration kLogPatience = seconds(30);
constexpr Duration kFirstNudgeInterval = seconds(1);
constexpr Duration kLastNudgeInterval = seconds(60);

}  // namespace

Replica::Replica(Context& context, int index)
    : context_(context),
      index_(index),
      nudge_interval_(kFirstNudgeInterval),
      step_(context.client, context.wake, [this](const std::string& problem) { Report(problem); }) {
  const auto state = context.start.replicas(index).state();
  exposed_ = started_ = start_announced_ = state != v1::Replica::starting;
  ended_ = state == v1::Replica::ended;
  if (ended_) ending_.emplace();
}

template <typename Message>
void Replica::Address(Message& message) const {
  *message.mutable_key() = context_.start.key();
  message.set_replica(index_);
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
  if (!pod_ || !pod_->finished || pod_->status.reason.empty()) return "";
  return fmt::format("the kubelet of {} refused a pod: {}", node(), pod_->status.message);
}

void Replica::Adopt(const OwnPod& pod) {
  if (ended_ || pod_) return;
  context_.view.Claim(pod.uid);
  const OwnPod* seen = context_.view.FindPod(context_.site.id, pod.uid);
  pod_ = pod;
  Observe(seen != nullptr ? *seen : pod, false);
}

void Replica::Observe(const OwnPod& pod, bool gone) {
  if (!pod_ || pod_->uid != pod.uid) return;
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

void Replica::ConfirmOutput(const std::string& cursor) {
  if (output_) output_->Confirm(cursor);
}

void Replica::Create(const Manifests& manifests, const std::string& owner) {
  if (pod_ || must_fetch_ || busy()) return;
  step_.Send({.method = "POST",
              .path = kube::CorePath(context_.site.name_space, "pods"),
              .body = manifests.Pod(index_, owner)},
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

void Replica::Nudge() {
  if (!pod_ || !IsHeldBy(pod_->status, context_.site.Name()) || nudge_timer_ || busy()) return;
  Loop& loop = context_.client.loop();
  step_.Send(Annotate(PodPath(), "berth.dev/released",
                      std::to_string(loop.Now().time_since_epoch().count())),
             [](const kube::Response& /*without_it_the_start_is_only_slower*/) {});
  nudge_timer_ = loop.After(nudge_interval_, [this] {
    nudge_timer_.reset();
    context_.wake();
  });
  nudge_interval_ = std::min(2 * nudge_interval_, kLastNudgeInterval);
}

void Replica::Follow(bool stopping, bool held) {
  if (ending_) return;
  if (must_fetch_ && !busy()) Fetch();
  if (started_ && pod_) FollowOutput();

  const Ended::Cause cut_short = stopping ? Ended::STOPPED : Ended::LOST;
  if (auto outcome = pod_ ? Outcome(*pod_, stopping) : std::nullopt)
    return End(*std::move(outcome));
  if (NodeIsGone()) return End(MakeEnded(cut_short, fmt::format("node {} went away", node())));
  if (gone_) return End(MakeEnded(cut_short, stopping ? "" : "its pod was deleted"));

  if (stopping) Stop(held);
  if (ending_ || !pod_ || pod_->node.empty()) return;
  if (stop_sent_ || pod_->deleting) return AwaitTermination(stopping);
  Report(IsHeldBy(pod_->status, context_.site.Name())
             ? "waiting until every replica has its image and its DNS name"
             : DescribeWait(*pod_));
}

// Deleting the pod would delete its log too. A deadline that has passed has the kubelet end it just
// as gracefully, and keep both.
void Replica::Stop(bool held) {
  if (stop_sent_ || busy()) return;
  const bool unseen_by_kubelet = pod_ && !pod_->status.acknowledged && context_.view.current();
  if (!pod_ || (!started_ && (!exposed_ || held || unseen_by_kubelet))) {
    return End(MakeEnded(Ended::STOPPED, ""));
  }
  step_.Send(
      {.method = "PATCH", .path = PodPath(), .body = R"({"spec":{"activeDeadlineSeconds":1}})"},
      [this](const kube::Response& response) {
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
    return End(MakeEnded(stopping ? Ended::STOPPED : Ended::LOST, message));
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

void Replica::FollowOutput() {
  if (!std::exchange(start_announced_, true)) {
    internal::Event event;
    Address(*event.mutable_started());
    // The kubelet gives whole seconds, so its time may be earlier than the attempt's own.
    const Time time = pod_->status.start_time.value_or(context_.client.loop().Now());
    event.mutable_started()->set_time_micros(
        std::max(time.time_since_epoch().count(), context_.start.start_micros()));
    context_.emit(event);
  }
  if (output_) return;
  const auto on_output = [this](std::string data, std::string cursor) {
    internal::Event event;
    Address(*event.mutable_output());
    event.mutable_output()->set_data(std::move(data));
    event.mutable_output()->set_cursor(std::move(cursor));
    context_.emit(event);
  };
  output_ = std::make_unique<kube::LogFollower>(
      context_.client,
      kube::LogFollower::Options{.name_space = pod_->name_space,
                                 .pod = pod_->name,
                                 .container = std::string(kContainerName),
                                 .cursor = context_.start.replicas(index_).output_cursor(),
                                 .on_output = on_output});
}

void Replica::Report(const std::string& wait) {
  if (started_ || ending_ || std::exchange(last_wait_, wait) == wait) return;
  internal::Event event;
  Address(*event.mutable_waiting());
  event.mutable_waiting()->set_message(wait);
  context_.emit(event);
}

void Replica::End(Ended ended) {
  if (ending_) return;
  ending_ = std::move(ended);
  const int64_t now = context_.client.loop().Now().time_since_epoch().count();
  ending_->set_time_micros(ending_->time_micros() == 0
                               ? now
                               : std::max(ending_->time_micros(), context_.start.start_micros()));
  if (!output_ || overdue_ || NodeIsGone()) {
    output_.reset();
    return AnnounceEnd();
  }
  const bool exited_by_itself = ending_->cause() != Ended::LOST && !pod_->deleting;
  output_->Finish(exited_by_itself ? kLogPatience : Duration::zero(),
                  [this, exited_by_itself](const std::string& problem) {
                    if (exited_by_itself && !problem.empty() && ending_->message().empty()) {
                      ending_->set_message("its last output could not be fetched: " + problem);
                    }
                    AnnounceEnd();
                  });
}

void Replica::AnnounceEnd() {
  ended_ = true;
  Release();
  internal::Event event;
  *event.mutable_ended() = *ending_;
  Address(*event.mutable_ended());
  context_.emit(event);
  context_.wake();
}

void Replica::Release() {
  if (pod_) context_.view.Release(context_.site.id, pod_->uid);
}

}  // namespace berth::backends::kubernetes
