#pragma once

// In the library berth_digest, since it needs OpenSSL.

#include <string>
#include <string_view>

namespace berth {

// The 32 bytes of the digest.
std::string Sha256(std::string_view bytes);
// The same in lower-case hex.
std::string Sha256Hex(std::string_view bytes);

}  // namespace berth
