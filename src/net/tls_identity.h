#pragma once

#include <memory>
#include <string>

#include "base/result.h"

struct ssl_ctx_st;

namespace berth::net {

// What a server shows its clients.
struct TlsIdentity {
  // Reads two PEM files, and checks that they belong together.
  static Result<TlsIdentity> Load(const std::string& certificate_path, const std::string& key_path);

  std::string certificate_chain_pem;
  std::string key_pem;
  // OpenSSL's form of the two, for TLS 1.2 and later.
  std::shared_ptr<ssl_ctx_st> context;
};

}  // namespace berth::net
