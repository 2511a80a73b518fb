#include "base/quantity.h"

#include <array>
#include <optional>

#include "base/text.h"

namespace berth {
namespace {

// Leaves room to add up the amounts of many replicas in 64 bits.
constexpr int64_t kLargestAmount = int64_t{1} << 56;
constexpr std::string_view kBytePrefixes = "kmgtp";

// A decimal number, exactly, and the text after it.
struct Decimal {
  int64_t digits = 0;
  int64_t divisor = 1;
  std::string_view number;
  std::string_view suffix;
};

Result<Decimal> ReadDecimal(std::string_view text, std::string_view example) {
  constexpr size_t kMostDigits = 18;
  text = Trim(text);
  Decimal decimal;
  decimal.number = text.substr(0, text.find_first_not_of("0123456789."));
  decimal.suffix = Trim(text.substr(decimal.number.size()));
  if (text.starts_with('-')) return Invalid("\"{}\" is negative: write 0 or more", text);
  if (decimal.suffix.starts_with(',')) {
    return Invalid("\"{}\" has a comma: write a decimal point, and no thousands separator", text);
  }
  std::string digits(decimal.number);
  if (digits.size() > kMostDigits) return Invalid("\"{}\" has too many digits", text);
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    for (size_t i = point; i < digits.size(); ++i) decimal.divisor *= 10;
  }
  const auto value = ParseNumber<int64_t>(digits);
  if (!value) return Invalid("\"{}\" is not an amount: write one like {}", text, example);
  decimal.digits = *value;
  return decimal;
}

Result<int64_t> ScaleRoundingUp(const Decimal& decimal, int64_t unit) {
  const __int128_t scaled =
      (__int128_t{decimal.digits} * unit + decimal.divisor - 1) / decimal.divisor;
  if (scaled > kLargestAmount) {
    return Invalid("\"{}{}\" is too large: write less", decimal.number, decimal.suffix);
  }
  return static_cast<int64_t>(scaled);
}

std::optional<int64_t> ByteUnit(std::string_view suffix) {
  if (suffix == "b") return 1;
  const size_t power = kBytePrefixes.find(suffix[0]);
  const std::string_view rest = suffix.substr(1);
  const bool known = rest.empty() || rest == "b" || rest == "i" || rest == "ib";
  if (power == std::string_view::npos || !known) return std::nullopt;
  return int64_t{1} << (10 * (power + 1));
}

bool IsCountedInBytes(std::string_view resource) {
  return resource == kMemory || resource == "ephemeral-storage" ||
         resource.starts_with("hugepages-");
}

}  // namespace

Result<int64_t> ParseMilli(std::string_view text) {
  constexpr std::string_view kExample = "2, 0.5 or 500m";
  BERTH_ASSIGN(const Decimal decimal, ReadDecimal(text, kExample));
  if (!decimal.suffix.empty() && decimal.suffix != "m") {
    return Invalid("\"{}\" has an unknown unit: write an amount like {}", text, kExample);
  }
  return ScaleRoundingUp(decimal, decimal.suffix.empty() ? kMilli : 1);
}

Result<int64_t> ParseBytes(std::string_view text) {
  BERTH_ASSIGN(const Decimal decimal, ReadDecimal(text, "512Mi or 16Gi"));
  if (decimal.suffix.empty()) {
    if (decimal.digits == 0) return 0;
    return Invalid("\"{0}\" has no unit: write {0}Gi for gibibytes or {0}Mi for mebibytes",
                   decimal.number);
  }
  if (decimal.suffix == "m") {
    return Invalid(
        "\"{0}m\" is megabytes to Slurm and Docker, but thousandths of a byte to Kubernetes: "
        "write {0}Mi",
        decimal.number);
  }
  const auto unit = ByteUnit(ToLower(decimal.suffix));
  if (!unit) return Invalid("\"{}\" has an unknown unit: use Ki, Mi, Gi or Ti", text);
  return ScaleRoundingUp(decimal, *unit);
}

Result<int64_t> ParseAmount(std::string_view resource, std::string_view text) {
  if (resource == kCpu) return ParseMilli(text);
  if (IsCountedInBytes(resource)) return ParseBytes(text);
  BERTH_ASSIGN(const Decimal decimal, ReadDecimal(text, "4"));
  if (!decimal.suffix.empty() || decimal.digits % decimal.divisor != 0) {
    return Invalid("\"{}\" is not a whole number: {} is counted in whole units", text, resource);
  }
  return ScaleRoundingUp(decimal, 1);
}

std::string FormatMilli(int64_t milli) {
  return fmt::format("{}", static_cast<double>(milli) / kMilli);
}

std::string FormatBytes(int64_t bytes) {
  constexpr std::array<std::string_view, 6> kUnits = {"B", "Ki", "Mi", "Gi", "Ti", "Pi"};
  if (bytes == 0) return "0";
  auto size = static_cast<double>(bytes);
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  std::string number = fmt::format("{:.1f}", size);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return number + std::string(kUnits[unit]);
}

std::string FormatAmount(std::string_view resource, int64_t amount) {
  if (resource == kCpu) return FormatMilli(amount);
  return IsCountedInBytes(resource) ? FormatBytes(amount) : std::to_string(amount);
}

}  // namespace berth
