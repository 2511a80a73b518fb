#pragma once

// Data goes to standard output and remarks to standard error.

#include <string>
#include <string_view>

#include "base/result.h"

namespace berth::cli {

enum class Colour { kNone = 0, kBold = 1, kFaint = 2, kRed = 31, kGreen = 32, kYellow = 33 };

// Whether `fd` is a terminal whose user has not turned colour off.
bool WantsColour(int fd);
// `text` in that colour, if standard output wants colour.
std::string Paint(std::string_view text, Colour colour);

// Each line of `text` made printable, and ended. Those after the first get `indent`.
std::string PrintableLines(std::string_view text, std::string_view indent = "");

// The exit code of a verb whose last act is to print this.
Result<int> Print(std::string_view text);
// "berth: `text`" on standard error. Each line is made printable.
void Remark(std::string_view text);

}  // namespace berth::cli
