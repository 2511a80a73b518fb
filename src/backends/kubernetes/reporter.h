#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/kubernetes/context.h"
#include "backends/kubernetes/in_pod/doorway.h"
#include "kube/log_follower.h"

namespace berth::backends::kubernetes {

// Tells the controller of one replica, each thing once and in order: what it waits for, its start,
// its readiness, its output and its end. Sessions learn the same from its doorway.
class Reporter {
 public:
  // What is done about output that has not been read when the replica ends.
  enum class LastOutput { kInsist, kTryOnce, kGiveUp };

  Reporter(Context& context, int index);
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;
  ~Reporter();

  // How it ends is settled.
  bool ending() const { return doorway_->end.has_value(); }
  bool ended() const { return ended_; }
  const std::shared_ptr<Doorway>& doorway() const { return doorway_; }

  void Wait(const std::string& cause);
  // Its command has started. May be called at any time after that.
  void Follow(const OwnPod& pod);
  void ConfirmOutput(const std::string& cursor);
  // `release` runs just before the controller is told. Only the first call counts, except that
  // kGiveUp still ends the wait for output.
  void End(internal::Ended ended, LastOutput last_output, Task release);

 private:
  void AnnounceStart(const OwnPod& pod);
  void AwaitAttach();
  void AnnounceEnd();
  template <typename Message>
  void Address(Message& message) const;

  Context& context_;
  const int index_;
  const std::shared_ptr<Doorway> doorway_;
  std::string last_wait_;
  bool start_announced_;
  bool ready_announced_ = false;
  bool ended_;
  Task release_;
  Subscription lingering_;
  std::unique_ptr<kube::LogFollower> output_;
};

}  // namespace berth::backends::kubernetes
