#include "net/certificate.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <algorithm>
#include <ctime>
#include <memory>

namespace berth::net {

std::optional<Time> ExpiryOf(std::string_view chain_pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(
      BIO_new_mem_buf(chain_pem.data(), static_cast<int>(chain_pem.size())), &BIO_free);
  std::optional<Time> first;
  while (X509* certificate = PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr)) {
    if (tm parts{}; ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &parts) == 1) {
      const Time end{std::chrono::seconds(timegm(&parts))};
      first = std::min(first.value_or(end), end);
    }
    X509_free(certificate);
  }
  // Reading past the last one is an error to OpenSSL, which later calls would take for their own.
  ERR_clear_error();
  return first;
}

}  // namespace berth::net
