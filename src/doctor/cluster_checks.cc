#include "doctor/cluster_checks.h"

#include <algorithm>
#include <utility>

#include "backends/kubernetes/inventory.h"
#include "base/text.h"
#include "doctor/rights.h"
#include "kube/client.h"
#include "kube/json.h"

namespace berth::doctor {
namespace {

constexpr Duration kClusterPatience = std::chrono::seconds(30);
constexpr const char* kGrantRights =
    "upgrade the chart with this config in its values, or grant these in roles of your own";

using Answers = std::vector<Result<kube::Response>>;

// Sends them all at once, and blocks.
Answers AskCluster(kube::Client& client, std::vector<kube::Request> requests) {
  Answers answers(requests.size(), Fail(ErrorCode::kUnavailable, "no answer in {}",
                                        FormatDuration(kClusterPatience)));
  size_t awaited = requests.size();
  std::vector<kube::Call> calls;
  calls.reserve(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    calls.push_back(client.Send(std::move(requests[i]), [&, i](Result<kube::Response> response) {
      answers[i] = std::move(response);
      if (--awaited == 0) client.loop().Stop();
    }));
  }
  const Subscription deadline =
      client.loop().After(kClusterPatience, [&] { client.loop().Stop(); });
  if (awaited > 0) client.loop().Run();
  return answers;
}

kube::Request ReviewOf(const Right& right) {
  const std::vector<std::string_view> parts = Split(right.resource, '/');
  return {.method = "POST",
          .path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
          .body = fmt::format(
              R"({{"spec":{{"resourceAttributes":{{"namespace":{},"group":{},"resource":{},)"
              R"("subresource":{},"name":{},"verb":{}}}}}}})",
              kube::Quote(right.name_space), kube::Quote(right.group), kube::Quote(parts[0]),
              kube::Quote(parts.size() > 1 ? parts[1] : ""), kube::Quote(right.name),
              kube::Quote(right.verb))};
}

void CheckRights(kube::Client& client, const std::set<Right>& rights, Findings& findings) {
  std::vector<kube::Request> reviews(rights.size());
  std::ranges::transform(rights, reviews.begin(), ReviewOf);
  const Answers answers = AskCluster(client, std::move(reviews));
  Findings::Items held;
  Findings::Items missing;
  Findings::Items optional;
  auto answer = answers.begin();
  for (const Right& right : rights) {
    const Result<kube::Response>& response = *answer++;
    if (!response || !response->ok()) {
      return findings.Fail(
          "cluster.rights",
          "the cluster does not say what is allowed: " + kube::FailureMessage(response),
          "check that the credentials are current");
    }
    const bool allowed = kube::JsonDocument(response->body).root()["status"]["allowed"].is_true();
    (allowed ? held : right.IsOptional() ? optional : missing).push_back(right.Describe());
  }
  if (!missing.empty()) {
    findings.Fail("cluster.rights",
                  fmt::format("it lacks {} that it needs", Count(std::ssize(missing), "right")),
                  kGrantRights, missing);
  }
  if (!optional.empty()) {
    findings.Warn("cluster.rights",
                  fmt::format("it lacks {} for gangs of PodGroups and JobSets",
                              Count(std::ssize(optional), "right")),
                  kGrantRights, optional);
  }
  if (findings.Has("cluster.rights")) return;
  findings.Ok("cluster.rights", fmt::format("it has all {} that it needs", held.size()), held);
}

// Listed by name, since Berth has no right to get one.
void CheckNamespaces(kube::Client& client, const std::set<std::string>& names, Findings& findings) {
  if (names.empty()) return;
  std::vector<kube::Request> lists;
  lists.reserve(names.size());
  for (const std::string& name : names) {
    lists.push_back({.path = "/api/v1/namespaces?fieldSelector=metadata.name%3D" + name});
  }
  const Answers answers = AskCluster(client, std::move(lists));
  auto answer = answers.begin();
  for (const std::string& name : names) {
    const Result<kube::Response>& response = *answer++;
    if (!response || !response->ok()) {
      return findings.Skip("cluster.namespaces", kube::FailureMessage(response));
    }
    const kube::JsonDocument list(response->body);
    const std::vector<kube::Json> found = list.root()["items"].items();
    if (!found.empty() && found[0]["status"]["phase"].text() != "Terminating") continue;
    findings.Fail("cluster.namespaces",
                  fmt::format("pods are to be made in {}, which {}", name,
                              found.empty() ? "does not exist" : "is being deleted"),
                  fmt::format("kubectl create namespace {}, or change the config", name));
  }
  if (findings.Has("cluster.namespaces")) return;
  findings.Ok("cluster.namespaces",
              "pods can be made in " + Enumerate(std::vector(names.begin(), names.end())));
}

struct NodeSurvey {
  void Add(kube::Json object) {
    const internal::Node node = backends::kubernetes::ToNode(object);
    const kube::Json labels = object["metadata"]["labels"];
    ++nodes;
    gpus += node.gpus_size();
    const bool is_labelled = !backends::kubernetes::GpuType(labels).empty() ||
                             labels["nvidia.com/gpu.present"].text() == "true";
    // MIG slices, shared GPUs and other makers' devices go by other names.
    const bool offers_others = std::ranges::any_of(node.resources(), [](const auto& resource) {
      return resource.second > 0 &&
             (resource.first.starts_with("nvidia.com/") || resource.first.ends_with("/gpu"));
    });
    const int64_t fitted =
        ParseNumber<int64_t>(object["status"]["capacity"]["nvidia.com/gpu"].literal()).value_or(0);
    if (node.gpus().empty() && !offers_others && (is_labelled || fitted > 0)) {
      bare.push_back(node.name());
    } else if (fitted > node.gpus_size()) {
      short_of_gpus.push_back(fmt::format("{}: {} of {}", node.name(), node.gpus_size(), fitted));
    }
    if (!node.gpus().empty() && node.gpus(0).empty()) untyped.push_back(node.name());
  }

  int64_t nodes = 0;
  int64_t gpus = 0;
  Findings::Items bare;
  Findings::Items short_of_gpus;
  Findings::Items untyped;
};

Result<NodeSurvey> SurveyNodes(kube::Client& client, const v1::KubernetesConfig& config) {
  std::vector<std::string> terms;
  for (const auto& [key, value] : config.node_selector()) {
    terms.push_back(fmt::format("{}={}", key, value));
  }
  NodeSurvey survey;
  std::string next;
  do {
    const std::string path = fmt::format("/api/v1/nodes?limit=500&labelSelector={}&continue={}",
                                         net::UrlEscape(Join(terms, ",")), net::UrlEscape(next));
    const Result<kube::Response> page = std::move(AskCluster(client, {{.path = path}})[0]);
    if (!page || !page->ok()) {
      return Fail(ErrorCode::kUnavailable, "{}", kube::FailureMessage(page));
    }
    const kube::JsonDocument list(page->body, kube::JsonDocument::ManagedFields::kSkip);
    for (const kube::Json node : list.root()["items"].items()) survey.Add(node);
    next = list.root()["metadata"]["continue"].string();
  } while (!next.empty());
  return survey;
}

void CheckClusterGpus(kube::Client& client, const v1::KubernetesConfig& config,
                      Findings& findings) {
  const Result<NodeSurvey> survey = SurveyNodes(client, config);
  if (!survey) return findings.Skip("cluster.gpus", survey.error().message);
  const auto nodes = [](const Findings::Items& items) { return Count(std::ssize(items), "node"); };
  if (survey->nodes == 0) {
    findings.Warn("cluster.gpus", "there is no node for Berth to use",
                  "add nodes, or correct kubernetes.nodeSelector");
  }
  if (!survey->bare.empty()) {
    findings.Fail("cluster.gpus",
                  fmt::format("no GPU is allocatable on {} with GPUs", nodes(survey->bare)),
                  "check NVIDIA's driver and device plugin there", survey->bare);
  }
  if (!survey->short_of_gpus.empty()) {
    findings.Warn("cluster.gpus",
                  fmt::format("some GPUs are not allocatable on {}", nodes(survey->short_of_gpus)),
                  "the device plugin's log there says which are unhealthy", survey->short_of_gpus);
  }
  if (!survey->untyped.empty()) {
    findings.Warn(
        "cluster.gpus",
        fmt::format("no label gives the GPU type of {}, so --gpu-type never chooses there",
                    nodes(survey->untyped)),
        "run NVIDIA's GPU feature discovery, or set the label nvidia.com/gpu.product",
        survey->untyped);
  }
  if (findings.Has("cluster.gpus")) return;
  findings.Ok("cluster.gpus", fmt::format("{} allocatable on {}", Count(survey->gpus, "GPU"),
                                          Count(survey->nodes, "node")));
}

}  // namespace

void CheckCluster(const Setup& setup, const v1::Config& config, Findings& findings) {
  constexpr const char* kCheckAccess =
      "check the kubeconfig: its server, authority and credentials";
  const Result<kube::Access> access = kube::FindAccess(setup.kubeconfig, setup.kube_context);
  if (!access) return findings.Fail("cluster", access.error().message, kCheckAccess);
  net::EventLoop loop;
  const auto client = kube::Client::Open(loop, *access);
  if (!client) return findings.Fail("cluster", client.error().message, kCheckAccess);
  const Result<kube::Response> version = std::move(AskCluster(**client, {{.path = "/version"}})[0]);
  if (!version || !version->ok()) {
    return findings.Fail("cluster",
                         fmt::format("{}: {}", access->server, kube::FailureMessage(version)),
                         kCheckAccess);
  }
  findings.Ok("cluster", fmt::format("Kubernetes {} answers at {}",
                                     kube::JsonDocument(version->body).root()["gitVersion"].text(),
                                     access->server));
  const Needs needs = NeedsOf(config, setup, access->name_space);
  CheckRights(**client, needs.rights, findings);
  CheckNamespaces(**client, needs.namespaces, findings);
  CheckClusterGpus(**client, config.kubernetes(), findings);
}

}  // namespace berth::doctor
