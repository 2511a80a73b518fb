#pragma once

// Passing what the service reports on to a call, which its client may have left by then.

#include "api/call.h"
#include "control/stream.h"

namespace berth::api {

// A callback that passes a failure on to `call` and a value to `use`, unless the call is over.
template <typename Value, typename Use>
Callback<Value> WhileOpen(const CallPtr& call, Use use) {
  return [weak = std::weak_ptr(call), use](const Result<Value>& result) {
    const CallPtr open = weak.lock();
    if (!open || open->ended()) return;
    if (!result) return open->Fail(result.error());
    use(open, *result);
  };
}

// `call` keeps `stream` alive.
template <typename Item>
void Pump(control::Stream<Item>& stream, const CallPtr& call) {
  stream.Next(WhileOpen<std::vector<Item>>(
      call, [&stream](const CallPtr& open, const std::vector<Item>& items) {
        if (items.empty()) return open->End();
        std::vector<const Message*> messages;
        messages.reserve(items.size());
        for (const Item& item : items) messages.push_back(&item);
        open->Send(messages, [&stream, weak = std::weak_ptr(open)] {
          if (const CallPtr still_open = weak.lock()) Pump(stream, still_open);
        });
      }));
}

}  // namespace berth::api
