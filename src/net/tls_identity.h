#pragma once

#include <memory>
#include <string>

#include "base/result.h"

struct ssl_ctx_st;

namespace berth::net {

// A certificate chain and the key that belongs to it.
struct TlsPair {
  std::string chain_pem;
  std::string key_pem;
  // OpenSSL's form of the two, for TLS 1.2 and later.
  std::shared_ptr<ssl_ctx_st> context;
};

// What a server shows its clients: two PEM files, which may be renewed while it runs. Thread-safe,
// and copies share their state.
class TlsIdentity {
 public:
  static Result<TlsIdentity> Load(const std::string& certificate_path, const std::string& key_path);

  // For a new connection. It reads the files again, at most once a second. While they are unusable,
  // as between the renewal of one and of the other, the last good pair stays.
  std::shared_ptr<const TlsPair> Current() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace berth::net
