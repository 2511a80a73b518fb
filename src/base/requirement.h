#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

// A test of one label, as in Kubernetes' selectors.
struct Requirement {
  enum class Operator : uint8_t { kIn, kNotIn, kExists, kDoesNotExist, kGreater, kLess };

  std::string key;
  Operator test = Operator::kIn;
  std::vector<std::string> values;

  // `value` is nothing if the label is absent.
  bool Accepts(std::optional<std::string_view> value) const;

  auto operator<=>(const Requirement&) const = default;
};

// A label's value as a whole number, with an optional sign.
std::optional<int64_t> ParseLabelNumber(std::string_view text);

}  // namespace berth
