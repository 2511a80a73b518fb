#include "backends/kubernetes/preparation/pod_trials.h"

#include <algorithm>

#include "backends/kubernetes/in_pod/outfit.h"
#include "backends/kubernetes/inventory.h"
#include "backends/kubernetes/manifests.h"
#include "base/text.h"
#include "kube/pod.h"
#include "kube/quantity.h"

namespace berth::backends::kubernetes {
namespace {

// The client has room for more, which jobs that are starting need.
constexpr size_t kMostRuns = 16;
// A pod that passed on older rules is still judged when it is made.
constexpr Duration kPassLifetime = std::chrono::seconds(2);

PodTrials::Sample WithoutWords(internal::Start sample) {
  sample.clear_job_name();
  sample.clear_slurm();
  for (internal::Start::Role& role : *sample.mutable_roles()) {
    role.mutable_spec()->clear_command();
    role.mutable_spec()->clear_args();
    for (auto& variable : *role.mutable_spec()->mutable_env()) variable.second.clear();
  }
  return std::make_shared<internal::Start>(std::move(sample));
}

// From "..., requested: cpu=2,pods=1, used: cpu=3,pods=1, limited: cpu=4,pods=1".
std::map<std::string_view, kube::Quantity> AmountsAfter(std::string_view label,
                                                        std::string_view message) {
  const size_t start = message.rfind(label);
  if (start == std::string_view::npos) return {};
  message.remove_prefix(start + label.size());
  std::map<std::string_view, kube::Quantity> amounts;
  for (const std::string_view pair : Split(message.substr(0, message.find(' ')), ',')) {
    const std::vector<std::string_view> sides = Split(pair, '=');
    if (const auto amount = kube::Quantity::Parse(sides.back())) amounts[sides.front()] = *amount;
  }
  return amounts;
}

// Whether a refusal comes from the namespace's state just now, and not from the pod.
bool PassesByItself(const std::string& refusal) {
  if (!refusal.contains("exceeded quota")) {
    // A new namespace gets both of these in a moment.
    return refusal.contains("status unknown for quota") ||
           refusal.contains(R"(serviceaccount "default" not found)");
  }
  const auto limited = AmountsAfter("limited: ", refusal);
  return std::ranges::all_of(AmountsAfter("requested: ", refusal), [&limited](const auto& amount) {
    const auto limit = limited.find(amount.first);
    return limit == limited.end() || amount.second <= limit->second;
  });
}

// A RuntimeClass, a namespace's annotation or a webhook may add these.
std::string AddedRules(kube::Json sent, kube::Json admitted) {
  std::vector<std::string> rules;
  for (const auto& [key, value] : admitted["nodeSelector"].fields()) {
    if (sent["nodeSelector"][key].text() != value.text()) {
      rules.push_back(fmt::format("the nodeSelector {}={}", key, value.text()));
    }
  }
  for (const char* field : {"affinity", "topologySpreadConstraints", "resourceClaims"}) {
    if (admitted[field] && !sent[field]) rules.emplace_back(field);
  }
  if (rules.empty()) return "";
  return fmt::format(
      "the cluster adds {} to its pods, which Berth does not place them by: have the operator give "
      "the queue a nodeSelector to match",
      Enumerate(rules));
}

Trial Judge(const std::string& manifest, const Result<kube::Response>& response) {
  const kube::JsonDocument sent(manifest);
  if (response && response->ok()) {
    const kube::JsonDocument admitted(response->body);
    return {.finding = {.warning = AddedRules(sent.root()["spec"], admitted.root()["spec"])},
            .demand = ToDemand(kube::PodRequests(admitted.root()))};
  }
  Trial trial{.demand = ToDemand(kube::PodRequests(sent.root()))};
  const std::string message = kube::FailureMessage(response);
  if (kube::IsTransient(response) || response->status == 409 ||
      message.contains("does not support dry run")) {
    trial.finding.warning = "its pods are not checked: " + message;
  } else if (!PassesByItself(message)) {
    trial.finding.refusal = "the API server refuses its pods: " + message;
  }
  return trial;
}

}  // namespace

PodTrials::PodTrials(kube::Client& client, std::string install_id)
    : client_(client), install_id_(std::move(install_id)), runs_(client.loop(), kMostRuns) {}

std::string PodTrials::Manifest(const internal::Start& sample, int role) const {
  const Site site{.install_id = install_id_, .name_space = sample.namespace_()};
  return FitOut(Manifests(site, sample).Pod(role, ""), site, sample, role, LateShimName(site));
}

Subscription PodTrials::Try(const Sample& sample, int role, Done done) {
  const Sample bare = WithoutWords(*sample);
  const std::string shape = fmt::format("{} {}", role, Canonical(*bare));
  if (const auto passed = passed_.find(shape); passed != passed_.end()) {
    return client_.loop().After(Duration::zero(),
                                [trial = passed->second, done = std::move(done)] { done(trial); });
  }
  auto holder = std::make_shared<Subscription>();
  Subscription* step = holder.get();
  *step = Run("any " + shape, sample, role, [=, this](const Trial& shared) {
    if (shared.finding.refusal.empty()) {
      Remember(shape, shared);
      return done(shared);
    }
    // That pod may have been another job's. Its refusal holds for all unless its words caused it.
    *step = Run("bare " + shape, bare, role, [=, this](const Trial& wordless) {
      if (wordless.finding.refusal == shared.finding.refusal) return done(shared);
      *step = Run(fmt::format("own {} {}", role, Canonical(*sample)), sample, role, done);
    });
  });
  return holder;
}

Subscription PodTrials::Run(const std::string& question, const Sample& sample, int role,
                            Done done) {
  const auto run = [this, sample, role](const Done& answer) {
    const std::string manifest = Manifest(*sample, role);
    // Unless it is strict, the API server drops a field that a template misspells.
    return client_.Send({.method = "POST",
                         .path = kube::CorePath(sample->namespace_(), "pods") +
                                 "?dryRun=All&fieldValidation=Strict",
                         .body = manifest},
                        [manifest, answer](const Result<kube::Response>& response) {
                          answer(Judge(manifest, response));
                        });
  };
  return runs_.Ask(question, run, std::move(done));
}

void PodTrials::Remember(const std::string& shape, const Trial& trial) {
  if (passed_.empty())
    forgetting_ = client_.loop().After(kPassLifetime, [this] { passed_.clear(); });
  passed_.try_emplace(shape, trial);
}

}  // namespace berth::backends::kubernetes
