#pragma once

#include <deque>
#include <functional>
#include <list>
#include <optional>
#include <string>

#include "kube/client.h"

namespace berth::backends::kubernetes {

// Writes that only inform. They go at a bounded rate, and only while nothing urgent waits.
class Outbox {
 public:
  struct Letter {
    // Called when its turn comes, and again for each retry. Unset: it is no longer needed.
    std::function<std::optional<kube::Request>()> compose;
    // Gets a definite answer. True: send it again. False after a refusal has that logged.
    std::function<bool(const kube::Response&)> on_answer;
  };

  // Nothing is kept or sent if the client is read-only.
  Outbox(kube::Client& client, std::function<bool()> may_send, int per_second);

  void Post(Letter letter);
  size_t size() const { return letters_.size(); }

 private:
  void TickAfter(Duration delay);
  void Tick();
  void Send(Letter letter);

  kube::Client& client_;
  const std::function<bool()> may_send_;
  const int per_tick_;
  std::deque<Letter> letters_;
  std::list<kube::Call> calls_;
  int logged_status_ = 0;
  Subscription ticking_;
};

}  // namespace berth::backends::kubernetes
