#pragma once

#include <memory>
#include <vector>

#include "base/result.h"

namespace berth::control {

// Messages that the reader pulls at its own pace, so a slow one holds up nobody. Dropping the
// stream abandons a pending Next. Used only on the loop.
template <typename Message>
class Stream {
 public:
  virtual ~Stream() = default;

  // Gives one or more messages once there are any, or none at the end. One call at a time.
  virtual void Next(Callback<std::vector<Message>> done) = 0;
};

template <typename Message>
using StreamPtr = std::shared_ptr<Stream<Message>>;

}  // namespace berth::control
