#include "backends/kubernetes/names.h"

#include <algorithm>

#include "base/text.h"
#include "kube/client.h"

namespace berth::backends::kubernetes {
namespace {

// What is left of a DNS label's 63 bytes beside the largest numbers.
constexpr size_t kMaxInstallIdBytes = 24;
constexpr size_t kMaxRoleBytes = 40;

std::string Simplify(std::string_view name) {
  std::string label = ToLower(name.substr(0, kMaxRoleBytes));
  std::ranges::replace_if(
      label, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); }, '-');
  label.erase(0, label.find_first_not_of('-'));
  label.erase(label.find_last_not_of('-') + 1);
  return label.empty() ? "role" : label;
}

}  // namespace

std::string Site::Name() const {
  return fmt::format("berth-{}-{}-{}", id.job, id.attempt,
                     install_id.substr(0, kMaxInstallIdBytes));
}

std::string Site::Path(std::string_view resource) const {
  return kube::CorePath(name_space, resource, Name());
}

std::string Site::Selector() const {
  return net::UrlEscape(fmt::format("{}={},{}={},{}={}", kServerLabel, install_id, kJobLabel,
                                    id.job, kAttemptLabel, id.attempt));
}

std::optional<AttemptId> OwningAttempt(kube::Json object, std::string_view install_id) {
  const kube::Json labels = object["metadata"]["labels"];
  if (labels[kServerLabel].text() != install_id) return std::nullopt;
  const auto job = ParseNumber<uint64_t>(labels[kJobLabel].text());
  const auto attempt = ParseNumber<uint32_t>(labels[kAttemptLabel].text());
  if (!job || !attempt) return std::nullopt;
  return AttemptId{*job, *attempt};
}

std::string RoleLabel(const internal::Start& start, int role) {
  const std::string label = Simplify(start.roles(role).spec().name());
  const bool all_valid = std::ranges::all_of(start.roles(), [](const auto& each) {
    return Simplify(each.spec().name()) == each.spec().name();
  });
  return all_valid ? label : fmt::format("{}-{}", label, role);
}

std::string HostName(const internal::Start& start, int replica) {
  const internal::Start::Replica& member = start.replicas(replica);
  return fmt::format("{}-{}", RoleLabel(start, static_cast<int>(member.role())), member.rank());
}

std::string PodName(const Site& site, const internal::Start& start, int replica) {
  return site.Name() + "-" + HostName(start, replica);
}

}  // namespace berth::backends::kubernetes
