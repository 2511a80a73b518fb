#include "base/encoding.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace berth {
namespace {

using std::string_view_literals::operator""sv;

struct Encoding {
  std::string_view mark;
  size_t unit_bytes;
  bool big_endian;
};

// UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
constexpr std::array<Encoding, 4> kMarked = {{{"\xFF\xFE\0\0"sv, 4, false},
                                              {"\0\0\xFE\xFF"sv, 4, true},
                                              {"\xFF\xFE"sv, 2, false},
                                              {"\xFE\xFF"sv, 2, true}}};
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

// 0xFFFFFFFF, which is no character, if `bytes` ends too soon.
char32_t TakeUnit(std::string_view& bytes, const Encoding& encoding) {
  if (bytes.size() < encoding.unit_bytes) return ~char32_t{0};
  char32_t unit = 0;
  for (size_t i = 0; i < encoding.unit_bytes; ++i) {
    const size_t index = encoding.big_endian ? i : encoding.unit_bytes - 1 - i;
    unit = (unit << 8U) | static_cast<unsigned char>(bytes[index]);
  }
  bytes.remove_prefix(encoding.unit_bytes);
  return unit;
}

Result<std::string> Transcode(std::string_view bytes, const Encoding& encoding) {
  std::string text;
  text.reserve(bytes.size() / encoding.unit_bytes);
  bytes.remove_prefix(encoding.mark.size());
  while (!bytes.empty()) {
    char32_t code_point = TakeUnit(bytes, encoding);
    const bool surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
    if (surrogate) code_point = JoinSurrogates(code_point, TakeUnit(bytes, encoding));
    if (code_point > 0x10FFFF || (surrogate && code_point == 0)) {
      return Invalid("line {} is not valid UTF-{}: save the file as UTF-8",
                     std::ranges::count(text, '\n') + 1, encoding.unit_bytes * 8);
    }
    AppendUtf8(code_point, text);
  }
  return text;
}

}  // namespace

Result<std::string> DecodeText(std::string bytes) {
  for (const Encoding& encoding : kMarked) {
    if (bytes.starts_with(encoding.mark)) return Transcode(bytes, encoding);
  }
  if (bytes.size() >= 2 && (bytes[0] == '\0') != (bytes[1] == '\0')) {
    return Transcode(bytes, {.unit_bytes = 2, .big_endian = bytes[0] == '\0'});
  }
  while (bytes.starts_with(kUtf8Mark)) bytes.erase(0, kUtf8Mark.size());
  return bytes;
}

void AppendUtf8(char32_t code_point, std::string& text) {
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  unsigned following = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xFF80U >> following) | (code_point >> (6 * following)));
  while (following > 0) {
    --following;
    text += static_cast<char>(0x80U | ((code_point >> (6 * following)) & 0x3FU));
  }
}

char32_t JoinSurrogates(char32_t high, char32_t low) {
  if (high < 0xD800 || high > 0xDBFF || low < 0xDC00 || low > 0xDFFF) return 0;
  return 0x10000 + ((high - 0xD800) << 10U) + (low - 0xDC00);
}

}  // namespace berth
