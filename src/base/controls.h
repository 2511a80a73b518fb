#pragma once

// Characters that act on a terminal, or on the order of the text around them, in place of showing.

#include <cstddef>
#include <string>
#include <string_view>

namespace berth {

struct Control {
  char32_t code_point = 0;
  // In UTF-8. 0 if there is no control.
  size_t bytes = 0;
};

// The one that starts `text`: of C0, DEL, C1, the bidirectional controls and the line separators.
Control LeadingControl(std::string_view text);

// The same JSON, with those that it may hold as they are written as \uXXXX.
std::string EscapeControlsInJson(std::string json);

}  // namespace berth
