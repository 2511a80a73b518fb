#include "base/secrets.h"

#include <unistd.h>

#include "base/check.h"

namespace berth {

std::string RandomText(size_t length) {
  // Without the letters that are mistaken for digits.
  constexpr std::string_view kAlphabet = "0123456789abcdefghjkmnpqrstvwxyz";
  std::string text(length, '\0');
  BERTH_CHECK(getentropy(text.data(), text.size()) == 0);
  for (char& letter : text)
    letter = kAlphabet[static_cast<unsigned char>(letter) % kAlphabet.size()];
  return text;
}

}  // namespace berth
