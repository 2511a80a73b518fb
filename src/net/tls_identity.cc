#include "net/tls_identity.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <chrono>
#include <mutex>
#include <utility>

#include "base/files.h"
#include "base/log.h"

namespace berth::net {
namespace {

constexpr auto kBetweenTlsReads = std::chrono::seconds(1);

using PemReader = std::unique_ptr<BIO, decltype(&BIO_free)>;

PemReader ReaderOf(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

// OpenSSL would otherwise ask for an encrypted key's password on the terminal.
int NoPassword(char* /*into*/, int /*size*/, int /*is_writing*/, void* /*data*/) { return 0; }

bool UseChain(const std::string& pem, SSL_CTX* context) {
  const PemReader reader = ReaderOf(pem);
  int count = 0;
  while (X509* read = PEM_read_bio_X509_AUX(reader.get(), nullptr, NoPassword, nullptr)) {
    const std::unique_ptr<X509, decltype(&X509_free)> certificate(read, X509_free);
    const bool used = count++ == 0 ? SSL_CTX_use_certificate(context, read) == 1
                                   : SSL_CTX_add1_chain_cert(context, read) == 1;
    if (!used) return false;
  }
  // Any other cause is a certificate that is cut short or damaged.
  return count > 0 && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
}

bool UseKey(const std::string& pem, SSL_CTX* context) {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(ReaderOf(pem).get(), nullptr, NoPassword, nullptr), EVP_PKEY_free);
  return key && SSL_CTX_use_PrivateKey(context, key.get()) == 1 &&
         SSL_CTX_check_private_key(context) == 1;
}

}  // namespace

struct TlsIdentity::State {
  // Leaves `pair` as it is if the files still hold it, or hold nothing usable.
  Result<> Read() {
    last_read = std::chrono::steady_clock::now();
    TlsPair read;
    BERTH_ASSIGN(read.chain_pem, ReadFile(certificate_path));
    BERTH_ASSIGN(read.key_pem, ReadFile(key_path));
    if (pair && read.chain_pem == pair->chain_pem && read.key_pem == pair->key_pem) return {};

    read.context.reset(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
    if (!read.context) {
      return Fail(ErrorCode::kInternal, "cannot set up TLS: {}",
                  ERR_error_string(ERR_get_error(), nullptr));
    }
    SSL_CTX_set_min_proto_version(read.context.get(), TLS1_2_VERSION);
    const bool has_chain = UseChain(read.chain_pem, read.context.get());
    const bool has_key = has_chain && UseKey(read.key_pem, read.context.get());
    // This thread's next handshake would take them for its own.
    ERR_clear_error();
    if (!has_chain) return Invalid("{} holds no usable certificate in PEM form", certificate_path);
    if (!has_key) {
      return Invalid(
          "{} does not hold the key of the certificate in {}, unencrypted and in PEM form",
          key_path, certificate_path);
    }
    if (pair) LogInfo("took up the new certificate in {}", certificate_path);
    pair = std::make_shared<const TlsPair>(std::move(read));
    return {};
  }

  std::string certificate_path;
  std::string key_path;
  std::mutex mutex;
  std::shared_ptr<const TlsPair> pair;
  std::chrono::steady_clock::time_point last_read;
  std::string logged_problem;
};

Result<TlsIdentity> TlsIdentity::Load(const std::string& certificate_path,
                                      const std::string& key_path) {
  TlsIdentity identity;
  identity.state_ = std::make_shared<State>();
  identity.state_->certificate_path = certificate_path;
  identity.state_->key_path = key_path;
  BERTH_TRY(identity.state_->Read());
  return identity;
}

std::shared_ptr<const TlsPair> TlsIdentity::Current() const {
  const std::scoped_lock lock(state_->mutex);
  if (std::chrono::steady_clock::now() - state_->last_read >= kBetweenTlsReads) {
    const Result<> read = state_->Read();
    const std::string problem = read ? "" : read.error().message;
    if (std::exchange(state_->logged_problem, problem) != problem && !read) {
      LogWarning("{}; the former certificate stays in use", problem);
    }
  }
  return state_->pair;
}

}  // namespace berth::net
