#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/result.h"
#include "control/service.h"
#include "kube/write_leave.h"
#include "net/event_loop.h"

namespace berth::api {
class Dispatcher;
}

namespace berth::bridges {

// Which cluster the server schedules.
struct ClusterAccess {
  std::string kubeconfig;
  std::string context;
  bool observes = false;
  std::shared_ptr<kube::WriteLeave> leave;
};

// What a bridge has from its start. All of it outlives the bridge.
struct Context {
  net::EventLoop& loop;
  // As at start-up. A bridge keeps its own records among the settings, as "bridge/NAME/...".
  const control::StoredState& stored;
  std::string install_id;
  // Unset unless the server's own backend is Kubernetes.
  std::optional<ClusterAccess> cluster;
  // These pass no bridge's filter. An event reaches the controller later.
  std::function<void(const internal::Command&)> to_backend;
  std::function<void(const internal::Event&)> to_controller;
};

// Turns another system's protocol into ordinary requests. It exists whether or not it is
// configured, since jobs that it submitted earlier may still need it. Used only on the loop.
class Bridge {
 public:
  virtual ~Bridge() = default;

  // Called once, when the controller has recovered its jobs, and before Configure. `dispatcher` is
  // that of the server's API.
  virtual void Attach(control::Service& service, api::Dispatcher& dispatcher) = 0;
  // Turns the bridge on or off, or changes it. `config` has passed schema::CheckConfig.
  virtual void Configure(const v1::Config& config) = 0;
  // Why it does not work now. Empty if it does, or is off.
  virtual std::string Problem() const = 0;

  // A bridge stands between the controller and the backend, also before Attach. It may change a
  // command, and keeps it from the backend by returning false.
  virtual bool Filter(internal::Command& /*command*/) { return true; }
  // The same for events about occupants and workloads, on their way to the controller.
  virtual bool FilterEvent(internal::Event& /*event*/) { return true; }
  // Sees each event of the backend as it came, before any filter.
  virtual void Observe(const internal::Event& /*event*/) {}
};

}  // namespace berth::bridges
