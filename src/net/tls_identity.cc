#include "net/tls_identity.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/files.h"

namespace berth::net {

Result<TlsIdentity> TlsIdentity::Load(const std::string& certificate_path,
                                      const std::string& key_path) {
  TlsIdentity identity;
  BERTH_ASSIGN(identity.certificate_chain_pem, ReadFile(certificate_path));
  BERTH_ASSIGN(identity.key_pem, ReadFile(key_path));

  identity.context.reset(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* context = identity.context.get();
  if (context == nullptr) {
    return Fail(ErrorCode::kInternal, "cannot set up TLS: {}",
                ERR_error_string(ERR_get_error(), nullptr));
  }
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // OpenSSL would otherwise ask for an encrypted key's password on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });

  if (SSL_CTX_use_certificate_chain_file(context, certificate_path.c_str()) != 1) {
    return Invalid("{} holds no usable certificate in PEM form", certificate_path);
  }
  if (SSL_CTX_use_PrivateKey_file(context, key_path.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return Invalid("{} does not hold the key of the certificate in {}, unencrypted and in PEM form",
                   key_path, certificate_path);
  }
  return identity;
}

}  // namespace berth::net
