#include "kube/quantity.h"

#include <algorithm>
#include <limits>

#include "base/quantity.h"
#include "base/text.h"

namespace berth::kube {
namespace {

__extension__ using Wide = __int128;

constexpr int64_t kBillion = 1'000'000'000;
constexpr int64_t kMaxUnits = std::numeric_limits<int64_t>::max();
constexpr Wide kMaxBillionths = Wide{kMaxUnits} * kBillion;

struct Scale {
  int64_t power_of_ten = 0;
  int power_of_1024 = 0;
};

std::optional<Scale> ParseSuffix(std::string_view suffix) {
  if (suffix.empty()) return Scale{};
  if (suffix.size() == 1) {
    const size_t at = std::string_view("num_kMGTPE").find(suffix[0]);
    if (at == std::string_view::npos || suffix[0] == '_') return std::nullopt;
    return Scale{.power_of_ten = 3 * static_cast<int64_t>(at) - 9};
  }
  if (suffix.substr(1) == "i") {
    const size_t at = std::string_view("KMGTPE").find(suffix[0]);
    if (at == std::string_view::npos) return std::nullopt;
    return Scale{.power_of_1024 = static_cast<int>(at) + 1};
  }
  if (suffix[0] != 'e' && suffix[0] != 'E') return std::nullopt;
  const auto exponent = ParseNumber<int32_t>(suffix.substr(suffix[1] == '+' ? 2 : 1));
  if (!exponent) return std::nullopt;
  return Scale{.power_of_ten = *exponent};
}

// Long multiplication, since the digits may be more than any integer holds.
void MultiplyBy1024(std::string& digits) {
  int carry = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    carry += (*digit - '0') * 1024;
    *digit = static_cast<char>('0' + carry % 10);
    carry /= 10;
  }
  if (carry > 0) digits.insert(0, std::to_string(carry));
}

// digits * 10^power, rounded up.
Wide Evaluate(std::string_view digits, int64_t power) {
  const int64_t whole_digits = std::ssize(digits) + power;
  Wide value = 0;
  bool inexact = false;
  for (int64_t i = 0; i < std::ssize(digits); ++i) {
    if (i < whole_digits) {
      value = std::min(value * 10 + (digits[i] - '0'), kMaxBillionths);
    } else {
      inexact |= digits[i] != '0';
    }
  }
  for (; power > 0 && value != 0 && value < kMaxBillionths; --power) value *= 10;
  return std::min(value + (inexact ? 1 : 0), kMaxBillionths);
}

}  // namespace

std::optional<Quantity> Quantity::Parse(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const auto scale = ParseSuffix(text.substr(number.size()));
  std::string digits(number);
  const size_t points = std::erase(digits, '.');
  if (!scale || digits.empty() || points > 1) return std::nullopt;

  const auto decimals = static_cast<int64_t>(points == 0 ? 0 : digits.size() - number.find('.'));
  for (int i = 0; i < scale->power_of_1024; ++i) MultiplyBy1024(digits);
  const Wide value = Evaluate(digits, 9 + scale->power_of_ten - decimals);
  return Quantity(negative ? -value : value);
}

int64_t Quantity::InUnitsOf(std::string_view resource) const {
  const int64_t unit = resource == kCpu ? kBillion / kMilli : kBillion;
  const Wide units = (billionths_ + (billionths_ > 0 ? unit - 1 : 0)) / unit;
  return static_cast<int64_t>(std::clamp<Wide>(units, -kMaxUnits, kMaxUnits));
}

Quantity& Quantity::operator+=(Quantity other) {
  billionths_ = std::clamp(billionths_ + other.billionths_, -kMaxBillionths, kMaxBillionths);
  return *this;
}

std::string FormatQuantity(std::string_view resource, int64_t amount) {
  if (resource == kCpu) return fmt::format("{}m", amount);
  // The server keeps the style it is given, and people read this in `kubectl describe`.
  if (resource == kMemory && amount % 1024 == 0) return fmt::format("{}Ki", amount / 1024);
  return std::to_string(amount);
}

}  // namespace berth::kube
