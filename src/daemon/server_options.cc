#include "daemon/server_options.h"

#include <cstdlib>
#include <cstring>

#include "base/text.h"
#include "net/http_client.h"
#include "schema/names.h"

namespace berth::daemon {
namespace {

Result<std::optional<net::TcpAddress>> ResolveAddress(std::string_view flag,
                                                      const std::string& text,
                                                      const ServerFlags& flags) {
  if (text.empty()) return std::nullopt;
  const Result<net::TcpAddress> address = net::TcpAddress::Parse(text);
  if (!address) return Invalid("{}: {}", flag, address.error().message);
  if (!address->IsLoopback() && flags.tls_cert.empty() && !flags.insecure) {
    return Invalid(
        "{} {} would carry tokens over the network in plain text: give --tls-cert and "
        "--tls-key, or --insecure if something else protects it",
        flag, text);
  }
  return *address;
}

Result<std::optional<net::TlsIdentity>> ResolveTls(const ServerFlags& flags) {
  if (flags.tls_cert.empty() && flags.tls_key.empty()) return std::nullopt;
  if (flags.tls_cert.empty() || flags.tls_key.empty()) {
    return Invalid("--tls-cert and --tls-key go together: give both");
  }
  if (flags.insecure)
    return Invalid("--insecure is for serving without TLS: drop it or --tls-cert");
  if (flags.listen.empty() && flags.grpc_listen.empty()) {
    return Invalid("--tls-cert has nothing to protect: add --listen or --grpc-listen");
  }
  return net::TlsIdentity::Load(flags.tls_cert, flags.tls_key);
}

Result<std::string> ResolveBackend(const ServerFlags& flags) {
  const std::string_view usual = flags.kubeconfig.empty() ? kLocalBackend : kKubernetesBackend;
  std::string backend = flags.backend.empty() ? std::string(usual) : flags.backend;
  if (backend == kKubernetesBackend) return backend;
  if (backend != kLocalBackend && backend != kNoBackend) {
    return Invalid("there is no backend \"{}\": use local, kubernetes or none", backend);
  }
  if (!flags.kubeconfig.empty() || !flags.kube_context.empty()) {
    return Invalid(
        "--kubeconfig and --kube-context mean nothing to the {} backend: give "
        "--backend kubernetes",
        backend);
  }
  if (flags.observe || !flags.lease.empty()) {
    return Invalid("{} is for a cluster: give --kubeconfig or --backend kubernetes",
                   flags.observe ? "--observe" : "--lease");
  }
  if (backend == kNoBackend && flags.grpc_listen.empty()) {
    return Invalid("with --backend none all nodes come through agents: add --grpc-listen for them");
  }
  return backend;
}

Result<> ResolveLease(const ServerFlags& flags, ServerOptions& options) {
  if (flags.lease.empty()) return {};
  if (flags.observe) return Invalid("--observe takes no Lease: drop it or --lease");
  const std::vector<std::string_view> parts = Split(flags.lease, '/');
  if (parts.size() > 2) return Invalid("--lease takes NAME or NAMESPACE/NAME");
  for (const std::string_view part : parts) {
    const Result<> checked = schema::CheckDnsLabel(part);
    if (!checked) return Invalid("--lease: {}", checked.error().message);
  }
  if (parts.size() == 2) options.lease_namespace = parts.front();
  options.lease_name = parts.back();
  return {};
}

bool HasPassword(std::string_view url) {
  const size_t scheme_end = url.find("://");
  if (scheme_end != std::string_view::npos) url.remove_prefix(scheme_end + 3);
  return url.contains("password=") || (url.contains('@') && url.find(':') < url.find('@'));
}

Result<> ResolveDatabase(const ServerFlags& flags, ServerOptions& options) {
  constexpr Duration kShortestTerm = std::chrono::seconds(1);
  constexpr Duration kLongestTerm = std::chrono::minutes(10);
  std::string url =
      flags.database.empty() ? std::string(Trim(flags.database_variable)) : flags.database;
  if (url.empty()) {
    if (flags.takeover.empty() && flags.pod.empty()) return {};
    return Invalid("{} is for servers that share a database: give --database",
                   flags.pod.empty() ? "--takeover" : "--pod");
  }
  if (!flags.password_variable.empty() && !HasPassword(url)) {
    url += fmt::format("{}password={}", url.contains('?') ? '&' : '?',
                       net::UrlEscape(flags.password_variable));
  }
  const Result<store::Location> location = store::Location::OfUrl(url);
  if (!location) {
    return Invalid("{}: {}", flags.database.empty() ? kDatabaseVariable : "--database",
                   location.error().message);
  }
  options.database = *location;
  if (flags.takeover.empty()) return {};
  const Result<Duration> term = ParseDuration(flags.takeover);
  if (!term) return Invalid("--takeover: {}", term.error().message);
  if (*term < kShortestTerm || *term > kLongestTerm) {
    return Invalid("--takeover is from {} to {}", FormatDuration(kShortestTerm),
                   FormatDuration(kLongestTerm));
  }
  options.term = *term;
  return {};
}

Result<> ResolvePod(const ServerFlags& flags, ServerOptions& options) {
  if (flags.pod.empty()) return {};
  if (options.backend != kKubernetesBackend || flags.observe) {
    return Invalid("--pod writes a label: it needs the kubernetes backend, and no --observe");
  }
  const std::vector<std::string_view> parts = Split(flags.pod, '/');
  if (parts.size() != 2 || parts[0].empty() || parts[1].empty()) {
    return Invalid("--pod takes NAMESPACE/NAME");
  }
  options.pod_namespace = parts[0];
  options.pod_name = parts[1];
  return {};
}

Result<control::Tenancy> ResolveTenancy(const ServerFlags& flags, bool may_become_others) {
  if (flags.shared && flags.single_user) {
    return Invalid(
        "--shared runs each job as its owner, and --single-user runs all as this "
        "user: give one of them");
  }
  if (flags.shared && !may_become_others) {
    return Invalid("--shared runs each job as its owner, which needs root: start it as root");
  }
  if (flags.shared) return control::Tenancy::kShared;
  return flags.single_user ? control::Tenancy::kSingleUser : control::Tenancy::kPrivate;
}

}  // namespace

std::string TakeVariable(const char* name) {
  char* value = std::getenv(name);
  if (value == nullptr) return "";
  std::string taken = value;
  // /proc shows the bytes that the process started with.
  explicit_bzero(value, taken.size());
  unsetenv(name);
  return taken;
}

void TakeVariables(ServerFlags& flags) {
  flags.database_variable = TakeVariable(kDatabaseVariable);
  if (flags.database.empty() && flags.database_variable.empty()) return;
  flags.password_variable = TakeVariable("PGPASSWORD");
}

void HidePassword(std::span<char*> argv) {
  constexpr std::string_view kJoined = "--database=";
  std::string_view previous;
  for (char* word : argv) {
    char* url = std::string_view(word).starts_with(kJoined) ? word + kJoined.size() : word;
    if ((url != word || previous == "--database") && HasPassword(url)) {
      std::memset(url, '*', std::strlen(url));
    }
    previous = word;
  }
}

internal::Site::Accounts AccountsOf(control::Tenancy tenancy) {
  if (tenancy == control::Tenancy::kShared) return internal::Site::SHARED;
  return tenancy == control::Tenancy::kPrivate ? internal::Site::PRIVATE
                                               : internal::Site::SINGLE_USER;
}

Result<ServerOptions> ResolveFlags(const ServerFlags& flags, uint32_t own_uid) {
  ServerOptions options{.state = flags.state,
                        .config = flags.config,
                        .kubeconfig = flags.kubeconfig,
                        .kube_context = flags.kube_context,
                        .observe = flags.observe,
                        .service = {.server_uid = own_uid}};
  BERTH_ASSIGN(options.tls, ResolveTls(flags));
  BERTH_ASSIGN(options.listen, ResolveAddress("--listen", flags.listen, flags));
  BERTH_ASSIGN(options.grpc_listen, ResolveAddress("--grpc-listen", flags.grpc_listen, flags));
  // No token goes there, so it needs no TLS.
  BERTH_ASSIGN(options.metrics_listen,
               ResolveAddress("--metrics-listen", flags.metrics_listen, {.insecure = true}));
  BERTH_ASSIGN(options.backend, ResolveBackend(flags));
  BERTH_TRY(ResolveLease(flags, options));
  BERTH_TRY(ResolveDatabase(flags, options));
  BERTH_TRY(ResolvePod(flags, options));
  BERTH_ASSIGN(options.service.tenancy,
               ResolveTenancy(flags, own_uid == 0 || options.backend != kLocalBackend));
  return options;
}

}  // namespace berth::daemon
