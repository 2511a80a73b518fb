#include "base/digest.h"

#include <fmt/core.h>
#include <openssl/sha.h>

#include <memory>

namespace berth {

std::string Sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(std::to_address(bytes.begin())), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

std::string Sha256Hex(std::string_view bytes) {
  std::string hex;
  for (const char byte : Sha256(bytes))
    hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return hex;
}

}  // namespace berth
