#include "sim/cluster_file.h"

#include "base/quantity.h"
#include "base/text.h"
#include "berth/v1/simulation.pb.h"
#include "schema/document.h"
#include "schema/names.h"

namespace berth::sim {
namespace {

Result<> AddAmounts(const v1::NodeGroup& group, internal::Node& node) {
  BERTH_ASSIGN(auto amounts, InField("resources", schema::ParseResources(group.resources())));
  if (group.has_cpu()) {
    BERTH_ASSIGN(amounts[std::string(kCpu)], InField(kCpu, ParseMilli(group.cpu())));
  }
  if (group.has_memory()) {
    BERTH_ASSIGN(amounts[std::string(kMemory)], InField(kMemory, ParseBytes(group.memory())));
  }
  node.mutable_resources()->insert(amounts.begin(), amounts.end());
  if (group.gpus() > kMostGpusPerNode) {
    return InField<void>("gpus", Invalid("a node has at most {} GPUs", kMostGpusPerNode));
  }
  if (group.has_gpu_type() && !group.has_gpus()) {
    return InField<void>("gpuType", Invalid("these nodes have no GPU: also give gpus"));
  }
  for (uint32_t i = 0; i < group.gpus(); ++i) node.add_gpus(group.gpu_type());
  if (amounts.empty() && node.gpus().empty()) {
    return Invalid("these nodes have nothing to offer: give cpu, memory or gpus");
  }
  return {};
}

Result<> AddGroup(const v1::NodeGroup& group, Cluster& cluster) {
  const std::string name = group.has_name() ? group.name() : "node";
  BERTH_TRY(InField("name", schema::CheckName(name)));
  BERTH_TRY(InField("labels", schema::CheckLabels(group.labels())));
  internal::Node node;
  *node.mutable_labels() = group.labels();
  BERTH_TRY(AddAmounts(group, node));
  return InField("count", cluster.AddAlike(node, name, group.has_count() ? group.count() : 1));
}

Result<> AddGroups(const v1::ClusterFile& written, Cluster& cluster) {
  if (written.has_version()) BERTH_TRY(InField("version", schema::CheckVersion(written.version())));
  for (int i = 0; i < written.nodes_size(); ++i) {
    BERTH_TRY(InField(fmt::format("nodes[{}]", i), AddGroup(written.nodes(i), cluster)));
  }
  return {};
}

}  // namespace

bool LooksLikeClusterFile(const TextFile& file) {
  const std::string lower = ToLower(file.text);
  return lower.contains("nodes") && lower.contains(':');
}

Result<> ReadClusterFile(const TextFile& file, Cluster& cluster) {
  BERTH_ASSIGN(const auto documents, schema::Document::Parse(file.path, file.text));
  for (const schema::Document& document : documents) {
    v1::ClusterFile written;
    BERTH_TRY(document.Fill(written));
    if (Result<> added = AddGroups(written, cluster); !added) {
      return std::unexpected(document.Locate(std::move(added).error()));
    }
  }
  return {};
}

}  // namespace berth::sim
