#include "backends/kubernetes/reporter.h"

#include <algorithm>
#include <utility>

#include "backends/kubernetes/in_pod/outfit.h"
#include "backends/kubernetes/outcome.h"

namespace berth::backends::kubernetes {
namespace {

using internal::Ended;
using std::chrono::seconds;

// How long a node that does not hand over a log is asked again.
constexpr Duration kLogPatience = seconds(30);
// How long the end of a command that takes input waits for someone to attach, and to read.
constexpr Duration kAttachPatience = seconds(5);
constexpr Duration kReaderPatience = seconds(30);

}  // namespace

Reporter::Reporter(Context& context, int index)
    : context_(context),
      index_(index),
      doorway_(std::make_shared<Doorway>()),
      start_announced_(context.start.replicas(index).state() != v1::Replica::starting),
      ended_(context.start.replicas(index).state() == v1::Replica::ended) {
  doorway_->where = {context.site.name_space, PodName(context.site, context.start, index),
                     std::string(kContainerName)};
  doorway_->takes_attach = TakesAttach(context.start, index);
  doorway_->has_terminal = doorway_->takes_attach && context.start.tty();
  doorway_->cursor = context.start.replicas(index).output_cursor();
  if (ended_) doorway_->end.emplace();
}

Reporter::~Reporter() {
  doorway_->on_detached = nullptr;
  if (ending()) return;
  doorway_->end = MakeEnded(Ended::LOST, "its start was called off");
  doorway_->Notify();
}

template <typename Message>
void Reporter::Address(Message& message) const {
  *message.mutable_key() = context_.start.key();
  message.set_replica(index_);
}

void Reporter::Wait(const std::string& cause) {
  if (ending() || std::exchange(last_wait_, cause) == cause) return;
  internal::Event event;
  Address(*event.mutable_waiting());
  event.mutable_waiting()->set_message(cause);
  context_.emit(event);
}

void Reporter::Follow(const OwnPod& pod) {
  if (!std::exchange(start_announced_, true)) AnnounceStart(pod);
  const int role = static_cast<int>(context_.start.replicas(index_).role());
  if (pod.status.ready && context_.start.roles(role).spec().has_port() &&
      !std::exchange(ready_announced_, true)) {
    internal::Event event;
    Address(*event.mutable_ready());
    context_.emit(event);
  }
  if (output_) return;
  doorway_->started = true;
  doorway_->host_network = pod.status.host_network;
  doorway_->Notify();
  const auto on_output = [this](std::string data, std::string cursor) {
    doorway_->cursor = cursor;
    internal::Event event;
    Address(*event.mutable_output());
    event.mutable_output()->set_data(std::move(data));
    event.mutable_output()->set_cursor(std::move(cursor));
    context_.emit(event);
  };
  output_ = std::make_unique<kube::LogFollower>(
      context_.client, kube::LogFollower::Options{.name_space = pod.name_space,
                                                  .pod = pod.name,
                                                  .container = std::string(kContainerName),
                                                  .cursor = doorway_->cursor,
                                                  .on_output = on_output});
}

void Reporter::AnnounceStart(const OwnPod& pod) {
  internal::Event event;
  internal::Started& started = *event.mutable_started();
  Address(started);
  // The kubelet gives whole seconds, so its time may be earlier than the attempt's own.
  const Time time = pod.status.start_time.value_or(context_.client.loop().Now());
  started.set_time_micros(std::max(time.time_since_epoch().count(), context_.start.start_micros()));
  started.set_address(pod.status.address);
  started.set_port(ReplicaPort(context_.start, index_));
  context_.emit(event);
}

void Reporter::ConfirmOutput(const std::string& cursor) {
  if (output_) output_->Confirm(cursor);
}

void Reporter::End(Ended ended, LastOutput last_output, Task release) {
  const bool is_first = !ending();
  if (is_first) {
    const int64_t now = context_.client.loop().Now().time_since_epoch().count();
    ended.set_time_micros(ended.time_micros() == 0
                              ? now
                              : std::max(ended.time_micros(), context_.start.start_micros()));
    doorway_->end = std::move(ended);
    doorway_->Notify();
    release_ = std::move(release);
  }
  if (last_output == LastOutput::kGiveUp || (is_first && !output_)) {
    output_.reset();
    return AnnounceEnd();
  }
  if (!is_first) return;
  const bool insist = last_output == LastOutput::kInsist;
  output_->Finish(
      insist ? kLogPatience : Duration::zero(), [this, insist](const std::string& problem) {
        if (insist && !problem.empty() && doorway_->end->message().empty()) {
          doorway_->end->set_message("its last output could not be fetched: " + problem);
        }
        AwaitAttach();
      });
}

// A quick command is seen to start and end at once. Its end would take its pod and its log away
// before the client that submitted it could attach.
void Reporter::AwaitAttach() {
  const bool expected =
      doorway_->takes_attach && !doorway_->was_attached && doorway_->end->cause() == Ended::EXITED;
  if (!expected && doorway_->attached == 0) return AnnounceEnd();
  Loop& loop = context_.client.loop();
  lingering_ = loop.After(expected ? kAttachPatience : kReaderPatience, [this, expected] {
    expected && doorway_->was_attached ? AwaitAttach() : AnnounceEnd();
  });
  doorway_->on_detached = [this, &loop] {
    if (doorway_->attached == 0)
      lingering_ = loop.After(Duration::zero(), [this] { AnnounceEnd(); });
  };
}

void Reporter::AnnounceEnd() {
  if (std::exchange(ended_, true)) return;
  lingering_.reset();
  doorway_->on_detached = nullptr;
  release_();
  internal::Event event;
  *event.mutable_ended() = *doorway_->end;
  Address(*event.mutable_ended());
  context_.emit(event);
  context_.wake();
}

}  // namespace berth::backends::kubernetes
