#pragma once

#include <string>

#include "base/result.h"

namespace berth {

// The content of a text file as UTF-8 without a byte order mark. UTF-16 and UTF-32 are recognised
// in either byte order, by their mark or, for UTF-16, by the zero byte in a first ASCII character.
// Anything else is returned as it is, so the result may not be valid UTF-8.
Result<std::string> DecodeText(std::string bytes);

// Appends one Unicode character.
void AppendUtf8(char32_t code_point, std::string& text);

// The character that two UTF-16 surrogates stand for, or 0 if they are not a pair.
char32_t JoinSurrogates(char32_t high, char32_t low);

}  // namespace berth
