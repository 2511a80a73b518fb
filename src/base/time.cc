#include "base/time.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>
#include <optional>
#include <vector>

#include "base/text.h"

namespace berth {
namespace {

constexpr double kDaySeconds = 86400;
constexpr double kLongestSeconds = 100 * 365 * kDaySeconds;

struct Unit {
  double seconds;
  std::array<std::string_view, 5> names;
};

constexpr std::array<Unit, 6> kUnits = {{
    {7 * kDaySeconds, {"w", "week", "weeks"}},
    {kDaySeconds, {"d", "day", "days"}},
    {3600, {"h", "hr", "hrs", "hour", "hours"}},
    {60, {"m", "min", "mins", "minute", "minutes"}},
    {1, {"s", "sec", "secs", "second", "seconds"}},
    {0.001, {"ms"}},
}};

std::string_view TakeWhile(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text = Trim(text.substr(taken.size()));
  return taken;
}

std::optional<double> SecondsWithUnits(std::string_view text) {
  double seconds = 0;
  const auto* smaller_units = kUnits.begin();
  while (!text.empty()) {
    const auto number = ParseNumber<double>(TakeWhile(text, "0123456789."));
    const std::string_view name = TakeWhile(text, "abcdefghijklmnopqrstuvwxyz");
    const auto* unit = std::find_if(smaller_units, kUnits.end(), [name](const Unit& candidate) {
      return std::ranges::count(candidate.names, name) > 0;
    });
    if (!number || name.empty() || unit == kUnits.end()) return std::nullopt;
    seconds += *number * unit->seconds;
    smaller_units = unit + 1;
  }
  return seconds;
}

std::optional<double> SecondsOnClock(std::string_view text) {
  std::optional<unsigned> days = 0;
  if (const size_t dash = text.find('-'); dash != std::string_view::npos) {
    days = ParseNumber<unsigned>(text.substr(0, dash));
    text.remove_prefix(dash + 1);
  }
  const std::vector<std::string_view> parts = Split(text, ':');
  if (!days || parts.size() != 3) return std::nullopt;
  const auto hours = ParseNumber<unsigned>(parts[0]);
  const auto minutes = ParseNumber<unsigned>(parts[1]);
  const auto seconds = ParseNumber<unsigned>(parts[2]);
  if (!hours || !minutes || !seconds || *minutes > 59 || *seconds > 59) return std::nullopt;
  return *days * kDaySeconds + *hours * 3600.0 + *minutes * 60.0 + *seconds;
}

Result<> RefuseAmbiguous(std::string_view text) {
  if (text != "0" && text.find_first_not_of("0123456789.") == std::string_view::npos) {
    return Invalid("\"{0}\" has no unit: write {0}s, {0}m or {0}h", text);
  }
  const std::vector<std::string_view> parts = Split(text, ':');
  if (parts.size() != 2) return {};
  const auto first = ParseNumber<unsigned>(parts[0]);
  const auto second = ParseNumber<unsigned>(parts[1]);
  if (!first || !second) return {};
  return Invalid("\"{0}\" could be hours or minutes: write {1}h{2}m or {1}m{2}s", text, *first,
                 *second);
}

std::string LocalTime(Time time, const char* format) {
  const std::time_t seconds =
      std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::tm fields{};
  localtime_r(&seconds, &fields);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &fields)};
}

}  // namespace

Time WallClock() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

Result<Duration> ParseDuration(std::string_view text) {
  const std::string lower = ToLower(Trim(text));
  if (lower.empty()) return Invalid("the duration is empty: write one like 90m or 6h");
  BERTH_TRY(RefuseAmbiguous(lower));
  if (lower == "0") return Duration::zero();
  const auto seconds = lower.contains(':') ? SecondsOnClock(lower) : SecondsWithUnits(lower);
  if (!seconds) {
    return Invalid("\"{}\" is not a duration: write one like 90m, 1h30m, 2d, 6:00:00 or 1-12:00:00",
                   text);
  }
  if (*seconds > kLongestSeconds) return Invalid("\"{}\" is over 100 years: write less", text);
  return FromSeconds(*seconds);
}

std::string FormatDuration(Duration duration) {
  using std::chrono::milliseconds;
  if (duration <= Duration::zero()) return "0s";
  if (duration < std::chrono::seconds(1)) {
    return fmt::format("{}ms", std::chrono::ceil<milliseconds>(duration).count());
  }
  constexpr std::array<std::pair<int64_t, char>, 4> kPrinted = {
      {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}}};
  int64_t seconds = std::chrono::round<std::chrono::seconds>(duration).count();
  std::string text;
  for (const auto& [size, letter] : kPrinted) {
    const bool is_second_unit = !text.empty();
    if (seconds >= size) text += fmt::format("{}{}", seconds / size, letter);
    if (is_second_unit) break;
    seconds %= size;
  }
  return text;
}

std::string FormatTime(Time time, Time now) {
  const bool same_day = LocalTime(time, "%F") == LocalTime(now, "%F");
  return LocalTime(time, same_day ? "%H:%M" : "%F %H:%M");
}

}  // namespace berth
