#include "backends/kubernetes/outcome.h"

#include <csignal>
#include <utility>

#include "backends/kubernetes/in_pod/outfit.h"
#include "base/quantity.h"
#include "base/text.h"
#include "kube/remote_command.h"

namespace berth::backends::kubernetes {
namespace {

using internal::Ended;
using ContainerState = kube::PodStatus::State;

std::string Explain(const std::string& reason, const std::string& message) {
  return Printable(
      Trim(message.empty() || reason.empty() ? reason + message : reason + ": " + message));
}

std::string ExplainContainer(const kube::PodStatus& status) {
  return Explain(status.container_reason, status.container_message);
}

// The sync container has the replica's image and user, so its troubles are the replica's own.
std::string ExplainInit(const kube::PodStatus::InitStep& init) {
  const std::string cause = Explain(init.reason, init.message);
  if (init.state == ContainerState::kWaiting) {
    return init.name == kSyncContainer ? cause : fmt::format("{} (in {})", cause, init.name);
  }
  return fmt::format("its init container {} ended with code {} ({})", init.name, init.exit_code,
                     cause);
}

bool SaysNothing(const std::string& reason) {
  return reason.empty() || reason == "ContainerCreating" || reason == "PodInitializing";
}

bool CanNeverStart(const std::string& reason, const std::string& message) {
  const bool pulling = reason == "ErrImagePull" || reason == "ImagePullBackOff";
  return reason == "InvalidImageName" || reason == "ErrImageNeverPull" ||
         (pulling &&
          (message.contains("code = NotFound") || message.contains("manifest unknown"))) ||
         (reason == "CreateContainerError" && message.contains("no command specified")) ||
         (reason == "CreateContainerConfigError" && message.contains("runAsNonRoot"));
}

Ended StartError(const kube::PodStatus& status) {
  const std::string_view detail = kube::ProgramProblem(status.container_message);
  if (detail.empty()) return MakeEnded(Ended::START_FAILED, ExplainContainer(status));
  Ended ended = MakeEnded(Ended::START_FAILED, Printable(detail));
  ended.set_exit_code(detail.contains("not found") || detail.contains("no such file") ? 127 : 126);
  return ended;
}

std::string DescribeOutOfMemory(int64_t limit) {
  if (limit == 0) return "it had no limit, so its node ran short; state its memory to reserve it";
  return fmt::format("its limit is {}; ask for more memory", FormatBytes(limit));
}

// The kubelet's words for a pod that wrote more than its own limits allow.
bool OverranItsDisk(const kube::PodStatus& status) {
  return status.reason == "Evicted" && (status.message.contains("Usage of EmptyDir volume") ||
                                        status.message.contains("local storage usage exceeds") ||
                                        status.message.contains("local ephemeral storage limit"));
}

Ended Cause(const OwnPod& pod, bool stopping) {
  const kube::PodStatus& status = pod.status;
  // That is how containerd reports a container that it no longer finds.
  if (status.container_reason == "Unknown" && status.exit_code == 255) {
    return MakeEnded(Ended::LOST, "its node or its container runtime restarted");
  }
  if (status.reason == "DeadlineExceeded" && status.disruption.empty()) {
    return stopping ? MakeEnded(Ended::STOPPED, "") : MakeEnded(Ended::TIME_LIMIT, status.message);
  }
  if (stopping && (pod.deleting || !pod.finished)) return MakeEnded(Ended::STOPPED, "");
  if (OverranItsDisk(status) && HasStarted(status) && status.exit_code != 0) {
    return MakeEnded(Ended::EXITED, Explain("", status.message));
  }
  if (!status.disruption.empty()) {
    return MakeEnded(Ended::LOST, "its pod was evicted: " + Explain("", status.disruption));
  }
  if (pod.deleting) return MakeEnded(Ended::LOST, "its pod was deleted");
  if (!status.reason.empty()) {
    return MakeEnded(Ended::LOST,
                     "the kubelet failed its pod: " + Explain(status.reason, status.message));
  }
  if (status.container_reason == "StartError") return StartError(status);
  if (status.container_reason == "OOMKilled" && status.exit_code != 0) {
    return MakeEnded(Ended::OUT_OF_MEMORY, DescribeOutOfMemory(status.memory_limit));
  }
  if (status.state == ContainerState::kTerminated && HasStarted(status))
    return MakeEnded(Ended::EXITED, "");
  if (status.init && status.init->state == ContainerState::kTerminated &&
      status.init->reason != "ContainerStatusUnknown") {
    return MakeEnded(Ended::START_FAILED, ExplainInit(*status.init));
  }
  return MakeEnded(Ended::LOST, "its pod ended with no exit code from its container. " +
                                    ExplainContainer(status));
}

}  // namespace

bool HasStarted(const kube::PodStatus& status) {
  return status.state != ContainerState::kWaiting && status.container_reason != "StartError" &&
         status.container_reason != "ContainerStatusUnknown";
}

bool HasJustInitialised(const kube::PodStatus& status) {
  return status.container_reason == "PodInitializing" && !status.init;
}

bool IsHeldBy(const kube::PodStatus& status, const std::string& config_map) {
  return status.container_reason == "CreateContainerConfigError" &&
         status.container_message.contains(config_map);
}

bool WasRefused(const OwnPod& pod) {
  return pod.finished && pod.status.address.empty() && !HasStarted(pod.status) &&
         pod.status.message.starts_with("Pod was rejected");
}

std::optional<Ended> Outcome(const OwnPod& pod, bool stopping) {
  const kube::PodStatus& status = pod.status;
  const bool terminated = status.state == ContainerState::kTerminated;
  // The pod's phase comes with the cause, so wait for it, unless injected containers hold it up.
  if (!pod.finished && !(terminated && status.has_other_containers)) {
    if (status.init && CanNeverStart(status.init->reason, status.init->message)) {
      return MakeEnded(Ended::START_FAILED, ExplainInit(*status.init));
    }
    if (!CanNeverStart(status.container_reason, status.container_message)) return std::nullopt;
    return MakeEnded(Ended::START_FAILED, ExplainContainer(status));
  }
  Ended ended = Cause(pod, stopping);
  if (!terminated || !HasStarted(status)) return ended;
  if (status.end_time) ended.set_time_micros(status.end_time->time_since_epoch().count());
  // Container runtimes report a signal as a shell does.
  if (const int signal = status.exit_code - 128; signal > 0 && signal < NSIG) {
    ended.set_signal(signal);
  } else {
    ended.set_exit_code(status.exit_code);
  }
  return ended;
}

bool IsBeingSetUp(const OwnPod& pod) {
  const kube::PodStatus& status = pod.status;
  if (!status.acknowledged || pod.finished || status.state != ContainerState::kWaiting)
    return false;
  if (!status.init) return SaysNothing(status.container_reason);
  return status.init->state == ContainerState::kWaiting && SaysNothing(status.init->reason);
}

std::string DescribeWait(const OwnPod& pod) {
  const kube::PodStatus& status = pod.status;
  if (!status.acknowledged) return "waiting for the kubelet of " + pod.node;
  if (IsBeingSetUp(pod)) return "pulling the image and setting up the pod";
  if (!status.init) return ExplainContainer(status);
  if (status.init->state != ContainerState::kRunning) return ExplainInit(*status.init);
  if (status.init->name == kSyncContainer) return "unpacking the synced folder";
  return "running its init container " + status.init->name;
}

std::string DescribeEvents(kube::Json events) {
  kube::Json latest;
  std::optional<Time> latest_time;
  for (const kube::Json event : events["items"].items()) {
    if (event["reason"].text() == "Scheduled") continue;
    const auto time = event[event["lastTimestamp"] ? "lastTimestamp" : "eventTime"].time();
    // Within one second, the list has them in order.
    if (time < latest_time) continue;
    latest = event;
    latest_time = time;
  }
  if (latest["type"].text() != "Warning" && latest["reason"].text() != "Pulling") return "";
  return Explain(latest["reason"].string(), latest["message"].string());
}

Ended MakeEnded(Ended::Cause cause, std::string message) {
  Ended ended;
  ended.set_cause(cause);
  ended.set_message(std::move(message));
  return ended;
}

}  // namespace berth::backends::kubernetes
