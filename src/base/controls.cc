#include "base/controls.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

namespace berth {

Control LeadingControl(std::string_view text) {
  if (text.empty()) return {};
  const char32_t lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead < 0x20 || lead == 0x7F ? Control{lead, 1} : Control{};
  if (lead != 0xC2 && lead != 0xD8 && lead != 0xE2) return {};
  const size_t bytes = lead == 0xE2 ? 3 : 2;
  if (text.size() < bytes) return {};
  char32_t point = lead & 0x1FU;
  for (const unsigned char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0U) != 0x80) return {};
    point = (point << 6U) | (next & 0x3FU);
  }
  const bool is_control = point < 0xA0 || point == 0x61C || point == 0x200E || point == 0x200F ||
                          (point >= 0x2028 && point <= 0x202E) ||
                          (point >= 0x2066 && point <= 0x2069);
  return is_control ? Control{point, bytes} : Control{};
}

std::string EscapeControlsInJson(std::string json) {
  if (std::ranges::all_of(json, [](unsigned char byte) { return byte < 0x7F; })) return json;
  std::string escaped;
  escaped.reserve(json.size());
  for (std::string_view rest = json; !rest.empty();) {
    const Control control = LeadingControl(rest);
    // Those of C0 are white space between its values.
    if (control.code_point < 0x7F) {
      escaped += rest.front();
      rest.remove_prefix(1);
    } else {
      escaped += fmt::format("\\u{:04x}", uint32_t{control.code_point});
      rest.remove_prefix(control.bytes);
    }
  }
  return escaped;
}

}  // namespace berth
