#pragma once

#include <optional>
#include <string>

#include "base/time.h"
#include "net/tls_identity.h"

namespace berth::monitor {

struct ProcessFacts {
  // Of the one that is served now. Nothing without TLS.
  std::optional<Time> CertificateExpiry() const;

  Time start_time;
  std::string state_folder;
  std::optional<net::TlsIdentity> tls;
};

// The metrics that a standby has too, in Prometheus' text format. Thread-safe.
std::string ProcessMetrics(const ProcessFacts& facts, bool leads);

}  // namespace berth::monitor
