#pragma once

#include <type_traits>
#include <utility>

#include "base/result.h"

namespace berth {

// The callback for one step of a chain: a failure goes to `done`, a value to `next`.
template <typename Final, typename Next>
auto Then(Callback<Final> done, Next next) {
  return [done = std::move(done), next = std::move(next)](auto result) mutable {
    if (!result) return done(std::unexpected(std::move(result).error()));
    if constexpr (std::is_invocable_v<Next&>) {
      next();
    } else {
      next(*std::move(result));
    }
  };
}

}  // namespace berth
