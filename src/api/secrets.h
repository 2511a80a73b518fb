#pragma once

#include <string>
#include <string_view>

namespace berth::api {

// `length` lower-case letters and digits that cannot be guessed; each carries 5 bits.
std::string RandomText(size_t length);

// The 32 bytes of the digest.
std::string Sha256(std::string_view bytes);

}  // namespace berth::api
