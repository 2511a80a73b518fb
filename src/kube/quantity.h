#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace berth::kube {

// An amount as Kubernetes writes it, exact to a billionth. What is too large saturates.
class Quantity {
 public:
  Quantity() = default;

  // "500m", "1.5Gi", "1G" (decimal) or "12e3".
  static std::optional<Quantity> Parse(std::string_view text);

  // Rounded up, in thousandths for "cpu" and whole units for any other resource.
  int64_t InUnitsOf(std::string_view resource) const;

  Quantity& operator+=(Quantity other);
  auto operator<=>(const Quantity&) const = default;

 private:
  __extension__ using Billionths = __int128;

  explicit Quantity(Billionths billionths) : billionths_(billionths) {}

  Billionths billionths_ = 0;
};

// The inverse of InUnitsOf.
std::string FormatQuantity(std::string_view resource, int64_t amount);

}  // namespace berth::kube
