#pragma once

#include <memory>

#include "base/loop.h"
#include "base/result.h"
#include "berth/internal/webhooks.pb.h"
#include "berth/v1/config.pb.h"

namespace berth::monitor {

// A receiver's answer.
struct Receipt {
  int status = 0;
  // Zero if it named no time.
  Duration retry_after{};
};

// Makes single tries at delivering notices.
class Courier {
 public:
  virtual ~Courier() = default;

  // `done` comes later, on the loop, unless this is destroyed first. A failure quotes no secret.
  virtual void Send(const v1::WebhookConfig& webhook, const internal::Notice& notice,
                    Callback<Receipt> done) = 0;
};

// Sends from a thread of its own, which it starts when it is first used: files, name look-ups and
// handshakes then never hold up `loop`. That must have stopped before this is destroyed.
std::unique_ptr<Courier> MakeHttpCourier(Loop& loop);

}  // namespace berth::monitor
