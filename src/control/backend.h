#pragma once

#include <functional>
#include <string>

#include "base/loop.h"
#include "berth/internal/backend.pb.h"

namespace berth::control {

// The Waiting message of a replica that only the rest of its gang holds up.
inline constexpr const char* kWaitsForPeers =
    "waiting until every replica has its image and its DNS name";

// Neither the controller nor a backend sends a session's data while this much of what it has sent
// is not yet reported as taken.
inline constexpr uint64_t kSessionWindow = uint64_t{256} * 1024;

// What a backend can run, so that a job that it cannot is refused at submission.
struct BackendTraits {
  std::string name;
  // True: every role needs an image. False: replicas are processes, and none may name one.
  bool runs_images = false;
  bool shares_gpus = false;
  // It starts and stops nothing.
  bool observes = false;
};

// Reports nodes and runs attempts. backend.proto gives the contract of each command and event.
// Used only on the loop, which it never blocks. It outlives the controller's use of it, and its
// destruction leaves running work alone.
class Backend {
 public:
  using EventSink = std::function<void(const internal::Event&)>;

  virtual ~Backend() = default;

  virtual BackendTraits traits() const = 0;
  // Called once, before any command. `sink` is called on the loop, and never from inside Connect
  // or Send.
  virtual void Connect(EventSink sink) = 0;
  virtual void Send(const internal::Command& command) = 0;
  // The server is stopping: hands back what would hold up the next one. `done` comes within
  // seconds, and perhaps from inside this call.
  virtual void Close(const Task& done) { done(); }
};

}  // namespace berth::control
