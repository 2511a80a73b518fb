#pragma once

#include <deque>
#include <memory>

#include "base/loop.h"

namespace berth::backends::kubernetes {

// Lets a bounded number in at a time, in order. It must outlive its subscriptions.
class Turnstile {
 public:
  Turnstile(Loop& loop, int places) : loop_(loop), free_(places) {}

  // `enter` runs later, once it has a place. That is held until the subscription is dropped.
  [[nodiscard]] Subscription Queue(Task enter);

 private:
  struct Ticket;

  void AdmitSoon();

  Loop& loop_;
  int free_;
  std::deque<std::weak_ptr<Ticket>> waiting_;
  Subscription admitting_;
};

}  // namespace berth::backends::kubernetes
