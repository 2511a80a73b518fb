#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/controls.h"

namespace berth {
namespace {

// U+10FF80 to U+10FFFF are these two bytes, then 0xBE or 0xBF, then a continuation byte.
constexpr std::string_view kRawBytePrefix = "\xF4\x8F";

unsigned ByteAt(std::string_view text, size_t index) {
  return index < text.size() ? static_cast<unsigned char>(text[index]) : 0;
}

// The length of the UTF-8 sequence that starts `text`, or 0 if it is not a valid one.
size_t SequenceLength(std::string_view text) {
  const unsigned lead = ByteAt(text, 0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  unsigned code_point = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((ByteAt(text, i) & 0xC0U) != 0x80) return 0;
    code_point = (code_point << 6U) | (ByteAt(text, i) & 0x3FU);
  }
  const bool overlong =
      (length == 3 && code_point < 0x800) || (length == 4 && code_point < 0x10000);
  const bool surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
  return overlong || surrogate || code_point > 0x10FFFF ? 0 : length;
}

bool StartsWithEscapedByte(std::string_view text) {
  return text.starts_with(kRawBytePrefix) && ByteAt(text, 2) >= 0xBE && SequenceLength(text) == 4;
}

// Insertions, deletions, replacements and swaps of neighbours each count one.
size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<std::vector<size_t>> cost(from.size() + 1, std::vector<size_t>(to.size() + 1));
  for (size_t i = 0; i <= from.size(); ++i) {
    for (size_t j = 0; j <= to.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

std::string MapCharacters(std::string_view text, int (*map)(int)) {
  std::string mapped(text);
  for (char& c : mapped) c = static_cast<char>(map(static_cast<unsigned char>(c)));
  return mapped;
}

}  // namespace

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string ToLower(std::string_view text) { return MapCharacters(text, ::tolower); }
std::string ToUpper(std::string_view text) { return MapCharacters(text, ::toupper); }

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string Join(std::span<const std::string> parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

bool IsAmong(std::string_view word, std::string_view words) {
  return std::ranges::count(Split(words, ' '), word) > 0;
}

bool IsAlphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

std::string FormatRuns(std::span<const uint32_t> numbers) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(numbers[first])
                                 : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return Join(runs, ",");
}

std::string Count(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string Ordinal(int64_t number) {
  const int64_t last = number % 100 / 10 == 1 ? 0 : number % 10;
  return fmt::format("{}{}", number, last == 1 ? "st" : last == 2 ? "nd" : last == 3 ? "rd" : "th");
}

std::string Enumerate(std::span<const std::string> items, std::string_view conjunction) {
  if (items.size() < 2) return Join(items, "");
  return fmt::format("{} {} {}", Join(items.first(items.size() - 1), ", "), conjunction,
                     items.back());
}

std::optional<std::string> Nearest(std::string_view word, std::span<const std::string> candidates) {
  constexpr size_t kLongestWord = 100;
  if (word.size() > kLongestWord) return std::nullopt;
  const std::string lower = ToLower(word);
  std::optional<std::string> nearest;
  size_t least = std::max<size_t>(1, word.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    if (const size_t distance = EditDistance(lower, ToLower(candidate)); distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string Suggest(std::string_view word, std::span<const std::string> candidates,
                    std::string_view otherwise) {
  const std::optional<std::string> nearest = Nearest(word, candidates);
  return nearest ? fmt::format("did you mean {}?", *nearest) : std::string(otherwise);
}

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = SequenceLength(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string EscapeRawBytes(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = StartsWithEscapedByte(bytes) ? 0 : SequenceLength(bytes);
    if (length > 0) {
      text += bytes.substr(0, length);
    } else {
      text += kRawBytePrefix;
      text += static_cast<char>(0xBCU | (ByteAt(bytes, 0) >> 6U));
      text += static_cast<char>(0x80U | (ByteAt(bytes, 0) & 0x3FU));
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string RestoreRawBytes(std::string_view text) {
  std::string bytes;
  bytes.reserve(text.size());
  while (!text.empty()) {
    const bool escaped = StartsWithEscapedByte(text);
    bytes +=
        escaped ? static_cast<char>((ByteAt(text, 2) << 6U) | (ByteAt(text, 3) & 0x3FU)) : text[0];
    text.remove_prefix(escaped ? 4 : 1);
  }
  return bytes;
}

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const size_t length = LeadingControl(text).bytes > 0 ? 0 : SequenceLength(text);
    if (length > 0) {
      printable += text.substr(0, length);
    } else {
      printable += fmt::format("\\x{:02x}", ByteAt(text, 0));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return printable;
}

}  // namespace berth
