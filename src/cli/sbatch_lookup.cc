#include "cli/sbatch_lookup.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "berth/v1/api.pb.h"
#include "schema/job_rules.h"

namespace berth::cli {
namespace {

constexpr uint32_t kLookupPageSize = 1000;
constexpr const char* kFeatureValue = "true";

template <typename Response, typename Request>
Result<> ForEachPage(Client& client, std::string_view method, Request request, const auto& visit) {
  request.set_page_size(kLookupPageSize);
  do {
    BERTH_ASSIGN(const auto page, client.Call<Response>(method, request));
    visit(page);
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return {};
}

struct NodeFeatures {
  // In lower case.
  std::set<std::string> gpu_types;
  std::set<std::string> labels;

  void Add(const v1::Node& node) {
    for (const v1::Gpu& gpu : node.gpus()) gpu_types.insert(ToLower(gpu.type()));
    for (const auto& [key, value] : node.labels()) {
      if (value == kFeatureValue) labels.insert(key);
    }
  }
};

Result<> AddFeature(const std::string& feature, const NodeFeatures& known, const v1::JobSpec& job,
                    v1::JobSpec& added) {
  if (known.labels.contains(feature)) {
    (*added.mutable_node_selector())[feature] = kFeatureValue;
    return {};
  }
  if (job.has_gpus() && feature == "gpu") return {};
  std::vector<std::string> types;
  for (const std::string_view choice : Split(feature, '|')) {
    if (known.gpu_types.contains(ToLower(choice))) types.push_back(ToLower(choice));
  }
  if (!job.gpu_type().empty() && std::ranges::count(types, ToLower(job.gpu_type(0))) > 0) return {};
  if (!job.has_gpus() && (feature == "gpu" || !types.empty())) {
    return Refuse("nodeSelector", "a job gets only the GPUs that it asks for: add the flag --gpus");
  }
  if (job.gpu_type().empty() && added.gpu_type().empty() && !types.empty()) {
    added.add_gpu_type(Join(types, "|"));
    return {};
  }
  return Refuse("nodeSelector",
                "\"{}\" is neither a type that the job's GPUs could have, nor a label that a node "
                "has as {}. The flag --gpu-type or --node-selector replaces this line",
                Printable(feature), kFeatureValue);
}

Result<> AddFeatures(Client& client, const std::vector<std::string>& features,
                     const v1::JobSpec& job, v1::JobSpec& added) {
  NodeFeatures known;
  const auto learn = [&known](const v1::ListNodesResponse& page) {
    for (const v1::Node& node : page.nodes()) known.Add(node);
  };
  BERTH_TRY(ForEachPage<v1::ListNodesResponse>(client, "ListNodes", v1::ListNodesRequest(), learn));
  for (const std::string& feature : features) BERTH_TRY(AddFeature(feature, known, job, added));
  return {};
}

// All of them, and not only the last, which may be cancelled while an earlier one runs.
Result<> AddNamesakes(Client& client, const v1::JobSpec& job, v1::JobSpec& added) {
  BERTH_ASSIGN(const schema::CheckedJob checked, schema::CheckJob(job));
  BERTH_ASSIGN(const auto server, client.Call<v1::Server>("GetServer", v1::GetServerRequest()));
  v1::ListJobsRequest request;
  request.set_owner(server.user());
  for (int number = v1::Job::queued; number <= v1::Job::State_MAX; ++number) {
    const auto state = static_cast<v1::Job::State>(number);
    if (!schema::HasEnded(state)) request.add_state(state);
  }
  const auto await = [&](const v1::ListJobsResponse& page) {
    for (const v1::Job& other : page.jobs()) {
      if (other.name() == checked.spec.name()) added.add_after(fmt::format("any:{}", other.id()));
    }
  };
  return ForEachPage<v1::ListJobsResponse>(client, "ListJobs", request, await);
}

}  // namespace

Result<v1::JobSpec> LookUpDirectives(Client& client, const SbatchJob& sbatch,
                                     const v1::JobSpec& job) {
  v1::JobSpec added;
  if (!sbatch.features.empty()) BERTH_TRY(AddFeatures(client, sbatch.features, job, added));
  if (sbatch.singleton) BERTH_TRY(AddNamesakes(client, job, added));
  return added;
}

}  // namespace berth::cli
