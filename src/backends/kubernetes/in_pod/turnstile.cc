#include "backends/kubernetes/in_pod/turnstile.h"

#include <utility>

namespace berth::backends::kubernetes {

struct Turnstile::Ticket {
  ~Ticket() {
    if (!admitted) return;
    ++turnstile.free_;
    turnstile.AdmitSoon();
  }

  Turnstile& turnstile;
  Task enter;
  bool admitted = false;
};

Subscription Turnstile::Queue(Task enter) {
  auto ticket = std::make_shared<Ticket>(*this, std::move(enter));
  waiting_.push_back(ticket);
  AdmitSoon();
  return ticket;
}

void Turnstile::AdmitSoon() {
  if (admitting_) return;
  admitting_ = loop_.After(Duration::zero(), [this] {
    admitting_.reset();
    while (free_ > 0 && !waiting_.empty()) {
      const std::shared_ptr<Ticket> ticket = waiting_.front().lock();
      waiting_.pop_front();
      if (!ticket) continue;
      --free_;
      ticket->admitted = true;
      ticket->enter();
    }
  });
}

}  // namespace berth::backends::kubernetes
