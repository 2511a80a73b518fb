#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

std::string_view Trim(std::string_view text);
std::string ToLower(std::string_view text);
std::string ToUpper(std::string_view text);
// Keeps empty parts, so there is always at least one.
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string Join(std::span<const std::string> parts, std::string_view separator);

// The whole of `text` as a number, or nothing.
template <typename Number>
std::optional<Number> ParseNumber(std::string_view text) {
  Number number{};
  const char* begin = std::to_address(text.begin());
  const auto [end, error] = std::from_chars(begin, begin + text.size(), number);
  if (error != std::errc() || end != begin + text.size()) return std::nullopt;
  return number;
}

// Whether `word` is one of `words`, which have spaces between them.
bool IsAmong(std::string_view word, std::string_view words);
// Of ASCII.
bool IsAlphanumeric(char c);

// Ascending numbers, as in "0-3,7".
std::string FormatRuns(std::span<const uint32_t> numbers);
// "1 node", "3 nodes".
std::string Count(int64_t count, std::string_view noun);
// "1st", "12th", "23rd".
std::string Ordinal(int64_t number);
// "a", "a and b", "a, b and c".
std::string Enumerate(std::span<const std::string> items, std::string_view conjunction = "and");

// The candidate that `word` is most likely a misspelling of, if any is close.
std::optional<std::string> Nearest(std::string_view word, std::span<const std::string> candidates);
// The remedy for an unknown `word`: "did you mean ...?" if one is close, else `otherwise`.
std::string Suggest(std::string_view word, std::span<const std::string> candidates,
                    std::string_view otherwise);

bool IsUtf8(std::string_view text);

// Arguments and environment values are bytes, while protobuf and JSON carry only UTF-8. A byte
// that is not part of valid UTF-8 travels as the private-use code point U+10FF00 plus its value.
// RestoreRawBytes(EscapeRawBytes(x)) == x for every x.
std::string EscapeRawBytes(std::string_view bytes);
std::string RestoreRawBytes(std::string_view text);

// `text` with control characters and broken UTF-8 written as \xNN: safe on one terminal line.
std::string Printable(std::string_view text);

}  // namespace berth
