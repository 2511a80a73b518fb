#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "backends/kubernetes/workloads/model.h"
#include "kube/backoff.h"
#include "kube/client.h"

namespace berth::backends::kubernetes {

// Binds pods in order, many at a time, and finds out what became of each binding.
class Binder {
 public:
  struct Binding {
    std::shared_ptr<Member> pod;
    std::string node;
  };

  struct Hooks {
    // Asked just before each request: why it must not be sent. Empty if it may.
    std::function<std::string(const Binding&)> obstacle;
    // Called once for each binding, and never from inside Bind. The pod's `node` is up to date. If
    // that is not the one that was wanted, `failure` says why.
    std::function<void(const Binding&, const std::string& failure)> done;
  };

  Binder(kube::Client& client, Hooks hooks);

  void Bind(Binding binding);
  // Whether bindings are waiting for their turn.
  bool backlogged() const { return !queued_.empty(); }

 private:
  struct Flight {
    Binding binding;
    int tries = 0;
    std::string failure;
    kube::Backoff backoff;
    kube::Call call;
    Subscription pause;
  };
  using Handle = std::list<Flight>::iterator;

  void Pump();
  void Send(Handle flight);
  void OnAnswer(Handle flight, const Result<kube::Response>& response);
  void Check(Handle flight);
  void Finish(Handle flight);

  kube::Client& client_;
  const Hooks hooks_;
  std::deque<Binding> queued_;
  std::list<Flight> flights_;
  int sending_ = 0;
  Subscription pumping_;
};

}  // namespace berth::backends::kubernetes
