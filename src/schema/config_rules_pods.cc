#include "schema/config_rules_pods.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "schema/config_rules_templates.h"
#include "schema/field_checks.h"
#include "schema/image_name.h"
#include "schema/names.h"

namespace berth::schema {
namespace {

constexpr size_t kLongestDnsName = 253;

Result<> CheckUnique(const std::string& name, std::set<std::string>& seen) {
  if (seen.insert(name).second) return {};
  return Invalid("{} is listed twice: remove or rename one", name);
}

bool IsDnsName(std::string_view name) {
  return name.size() <= kLongestDnsName && std::ranges::all_of(Split(name, '.'), [](auto label) {
           return CheckDnsLabel(label, kLongestDnsName).has_value();
         });
}

Result<> CheckSecretName(std::string_view name) {
  if (IsDnsName(name)) return {};
  return Invalid(
      "\"{}\" cannot name a Secret: use lower-case letters and digits, with - and . only between "
      "them",
      Printable(name));
}

Result<> CheckAbsolute(std::string_view path) {
  if (path.starts_with('/')) return {};
  return Invalid("\"{}\" is not an absolute path: start it with /", Printable(path));
}

Result<> CheckHost(std::string_view host) {
  std::string_view name = host;
  if (const size_t colon = host.rfind(':');
      colon != std::string_view::npos && ParseNumber<uint16_t>(host.substr(colon + 1))) {
    name = host.substr(0, colon);
  }
  const bool is_ipv6 = name.starts_with('[') && name.ends_with(']') &&
                       name.find_first_not_of("0123456789abcdef:", 1) == name.size() - 1;
  if (is_ipv6 || IsDnsName(name)) return {};
  return Invalid(
      "\"{}\" is not a host: write one like registry.example.com:5000, in lower case and without "
      "a scheme, path or wildcard",
      Printable(host));
}

Result<> CheckRegistryHost(const std::string& host) {
  BERTH_TRY(CheckHost(host));
  if (host == "index.docker.io" || host == "registry-1.docker.io") {
    return Invalid("images call Docker Hub docker.io: write that");
  }
  if (host != "localhost" && host.find_first_of(".:") == std::string::npos) {
    return Invalid("in an image, \"{}\" would be a user of Docker Hub: add its domain or port",
                   host);
  }
  return {};
}

Result<> CheckRegistry(const v1::RegistryConfig& registry, std::set<std::string>& hosts) {
  BERTH_TRY(InField("host", CheckRegistryHost(registry.host())));
  BERTH_TRY(InField("host", CheckUnique(registry.host(), hosts)));
  if (registry.has_ca_file()) BERTH_TRY(InField("caFile", CheckAbsolute(registry.ca_file())));
  return CheckEach("otherHosts", registry.other_hosts(), CheckHost);
}

Result<> CheckNamedTemplate(const v1::TemplateConfig& config, std::set<std::string>& names) {
  if (config.name().empty()) return Invalid("a template needs a name");
  BERTH_TRY(InField("name", CheckName(config.name())));
  BERTH_TRY(InField("name", CheckUnique(config.name(), names)));
  BERTH_TRY(CheckEach("gpuType", config.gpu_type(), [](const std::string& type) -> Result<> {
    if (Trim(type).empty()) return Invalid("this is empty: name a type, such as h100");
    return {};
  }));
  return CheckTemplate(config);
}

Result<> CheckVolume(const v1::VolumeConfig& volume, std::set<std::string>& names) {
  if (volume.name().empty()) return Invalid("a volume needs a name");
  BERTH_TRY(InField("name", CheckDnsLabel(volume.name())));
  BERTH_TRY(InField("name", CheckUnique(volume.name(), names)));
  if (volume.has_mount_path()) BERTH_TRY(InField("mountPath", CheckAbsolute(volume.mount_path())));
  return InField("source", CheckVolumeSource(volume.source()));
}

Result<> CheckOffers(const v1::QueueConfig& queue, const std::vector<std::string>& templates) {
  const auto check_template = [&templates](const std::string& name) -> Result<> {
    if (std::ranges::count(templates, name) > 0) return {};
    return Invalid("there is no template \"{}\": {}", Printable(name),
                   Suggest(name, templates, "add it to templates"));
  };
  if (queue.has_job_namespace()) {
    BERTH_TRY(InField("jobNamespace", CheckDnsLabel(queue.job_namespace())));
  }
  if (queue.defaults().has_image()) {
    BERTH_TRY(InField("defaults.image", ParseImageName(queue.defaults().image())));
  }
  if (queue.has_template_()) BERTH_TRY(InField("template", check_template(queue.template_())));
  BERTH_TRY(CheckEach("templates", queue.templates(), check_template));
  BERTH_TRY(CheckEach("secrets", queue.secrets(), CheckSecretName));
  BERTH_TRY(CheckEach("pullSecrets", queue.pull_secrets(), CheckSecretName));
  std::set<std::string> volumes;
  return CheckEach("volumes", queue.volumes(),
                   [&volumes](const auto& volume) { return CheckVolume(volume, volumes); });
}

Result<> CheckSource(std::string_view source) {
  const std::vector<std::string_view> parts = Split(source, '/');
  if (parts.size() == 2 && CheckDnsLabel(parts[0]) && IsDnsName(parts[1])) return {};
  return Invalid("\"{}\" names no Secret: write NAMESPACE/NAME", Printable(source));
}

Result<> CheckPullSecret(const v1::PullSecretConfig& secret, const v1::Config& config,
                         std::set<std::string>& names) {
  BERTH_TRY(InField("name", CheckSecretName(secret.name())));
  BERTH_TRY(InField("name", CheckUnique(secret.name(), names)));
  if (secret.has_file() == secret.has_copy_of()) return Invalid("give either file or copyOf");
  BERTH_TRY(secret.has_file() ? InField("file", CheckAbsolute(secret.file()))
                              : InField("copyOf", CheckSource(secret.copy_of())));
  const bool is_used = std::ranges::any_of(config.queues(), [&secret](const auto& queue) {
    return std::ranges::count(queue.pull_secrets(), secret.name()) > 0;
  });
  if (is_used) return {};
  return InField<void>("name",
                       Invalid("no queue uses {}: add it to a queue's pullSecrets", secret.name()));
}

}  // namespace

Result<> CheckPodSettings(const v1::Config& config) {
  std::set<std::string> hosts;
  BERTH_TRY(CheckEach("registries", config.registries(),
                      [&hosts](const auto& registry) { return CheckRegistry(registry, hosts); }));
  std::set<std::string> names;
  BERTH_TRY(CheckEach("templates", config.templates(),
                      [&names](const auto& each) { return CheckNamedTemplate(each, names); }));
  const std::vector<std::string> templates(names.begin(), names.end());
  BERTH_TRY(CheckEach("queues", config.queues(), [&](const v1::QueueConfig& queue) -> Result<> {
    if (queue.listed_registries_only() && hosts.empty()) {
      return InField<void>("listedRegistriesOnly",
                           Invalid("this would refuse every image: list some under registries"));
    }
    return CheckOffers(queue, templates);
  }));
  std::set<std::string> secrets;
  return CheckEach("kubernetes.pullSecrets", config.kubernetes().pull_secrets(),
                   [&](const auto& secret) { return CheckPullSecret(secret, config, secrets); });
}

}  // namespace berth::schema
