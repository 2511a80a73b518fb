#include "base/requirement.h"

#include <algorithm>

#include "base/text.h"

namespace berth {

bool Requirement::Accepts(std::optional<std::string_view> value) const {
  const auto listed = [&] { return value && std::ranges::find(values, *value) != values.end(); };
  switch (test) {
    case Operator::kIn: return listed();
    case Operator::kNotIn: return !listed();
    case Operator::kExists: return value.has_value();
    case Operator::kDoesNotExist: return !value;
    case Operator::kGreater:
    case Operator::kLess: break;
  }
  if (!value || values.size() != 1) return false;
  const auto number = ParseLabelNumber(*value);
  const auto bound = ParseLabelNumber(values[0]);
  return number && bound && (test == Operator::kGreater ? *number > *bound : *number < *bound);
}

std::optional<int64_t> ParseLabelNumber(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return ParseNumber<int64_t>(text);
}

}  // namespace berth
