#pragma once

// Checks of single fields that several sets of rules share.

#include <google/protobuf/repeated_field.h>

#include <string_view>

#include "base/result.h"
#include "base/time.h"

namespace berth::schema {

// The error names the item, as in "field[2]".
template <typename Item, typename Check>
Result<> CheckEach(std::string_view field, const google::protobuf::RepeatedPtrField<Item>& items,
                   Check check) {
  for (int i = 0; i < items.size(); ++i) {
    BERTH_TRY(InField(fmt::format("{}[{}]", field, i), check(items[i])));
  }
  return {};
}

// A duration above 0.
inline Result<Duration> ParsePeriod(std::string_view text) {
  BERTH_ASSIGN(const Duration period, ParseDuration(text));
  if (period > Duration::zero()) return period;
  return Invalid("this must be above 0");
}

// The same, where a 0 is most likely meant as "none".
inline Result<Duration> ParseTimeout(std::string_view text) {
  BERTH_ASSIGN(const Duration timeout, ParseDuration(text));
  if (timeout > Duration::zero()) return timeout;
  return Invalid("give a time above 0, or leave it out");
}

}  // namespace berth::schema
