#include "bridges/pull/endpoint.h"

#include "base/encoding.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "schema/config_rules_worker_bridges.h"

namespace berth::bridges::pull {
namespace {

Result<std::string> ReadKey(const std::string& file, const char* variable, std::string_view field) {
  std::string key = Variable(variable);
  if (!file.empty()) {
    BERTH_ASSIGN(std::string bytes, ReadFile(file));
    BERTH_ASSIGN(const std::string text, DecodeText(std::move(bytes)));
    key = Trim(text);
    if (key.empty()) return Invalid("{} is empty: put the key in it", file);
  }
  if (key.empty()) return Invalid("it lacks a key: set {}, or api.{}", variable, field);
  if (Printable(key) != key) {
    return Invalid("{} holds more than a key: leave only that, on one line",
                   FirstOf({file, variable}));
  }
  return key;
}

}  // namespace

std::string Variable(const char* name) { return EscapeRawBytes(Trim(OwnVariable(name))); }

std::string FirstOf(std::initializer_list<std::string> choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

Result<Endpoint> LoadEndpoint(const ServiceNames& names, const v1::ServiceAccess& access,
                              const std::string& default_url) {
  Endpoint endpoint{.url = FirstOf({access.url(), Variable(names.url_variable), default_url}),
                    .timeout = ParseDuration(access.timeout()).value_or(names.timeout)};
  if (endpoint.url.empty()) {
    return Invalid("it lacks the service's address: set {}, or api.url", names.url_variable);
  }
  if (const Result<> checked = schema::CheckServiceUrl(endpoint.url); !checked) {
    return Invalid("{}: {}", names.url_variable, checked.error().message);
  }
  endpoint.url.erase(endpoint.url.find_last_not_of('/') + 1);
  BERTH_ASSIGN(endpoint.access_key,
               ReadKey(access.access_key_file(), names.access_key_variable, "accessKeyFile"));
  BERTH_ASSIGN(endpoint.secret_key,
               ReadKey(access.secret_key_file(), names.secret_key_variable, "secretKeyFile"));
  if (access.has_ca_file()) {
    BERTH_ASSIGN(endpoint.authorities, ReadFile(access.ca_file()));
  }
  return endpoint;
}

}  // namespace berth::bridges::pull
