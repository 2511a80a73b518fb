#include "cli/jgf.h"

#include <fmt/core.h>

#include <boost/json/object.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <map>

#include "base/controls.h"
#include "schema/names.h"

namespace berth::cli {
namespace {

struct Vertex {
  std::string type;
  // Counts within its type: in the whole graph down to nodes, and within its node below that.
  int64_t id = 0;
  // Empty: its type and its id.
  std::string name;
  // Its node's id.
  int64_t rank = -1;
  int64_t size = 1;
  std::string unit;
  bool down = false;
  boost::json::object properties;
};

// Where a vertex is, for its children.
struct Container {
  int64_t serial = -1;
  std::string path;
};

// A large cluster has a million vertices, so each becomes text at once.
class Graph {
 public:
  Container Add(const Container& parent, Vertex vertex) {
    if (vertex.name.empty()) vertex.name = fmt::format("{}{}", vertex.type, vertex.id);
    Container added{vertex_count_++, parent.path + "/"};
    for (const char c : vertex.name) added.path += c == '/' ? "%2F" : std::string(1, c);
    boost::json::object metadata = {
        {"type", vertex.type}, {"basename", vertex.type}, {"name", vertex.name},
        {"id", vertex.id},     {"uniq_id", added.serial}, {"rank", vertex.rank},
        {"exclusive", false},  {"size", vertex.size},     {"unit", vertex.unit}};
    metadata["status"] = vertex.down ? 1 : 0;
    metadata["properties"] = std::move(vertex.properties);
    metadata["paths"].emplace_object()["containment"] = added.path;
    vertices_ += fmt::format(R"({}{{"id":"{}","metadata":{}}})", vertices_.empty() ? "\n" : ",\n",
                             added.serial, boost::json::serialize(metadata));
    if (parent.serial >= 0) Connect(parent, added);
    return added;
  }

  std::string Text() const {
    return fmt::format("{{\"graph\":{{\"directed\":true,\"nodes\":[{}\n],\"edges\":[{}\n]}}}}\n",
                       vertices_, edges_);
  }

 private:
  // Older releases of Fluxion read `name`, and newer ones `subsystem`.
  void Connect(const Container& parent, const Container& child) {
    edges_ += fmt::format(R"({}{{"source":"{}","target":"{}","metadata":{{)"
                          R"("subsystem":"containment","relationship":"contains",)"
                          R"("name":{{"containment":"contains"}}}}}})",
                          edges_.empty() ? "\n" : ",\n", parent.serial, child.serial);
  }

  int64_t vertex_count_ = 0;
  std::string vertices_;
  std::string edges_;
};

int64_t WholeCapacity(const v1::Node& node, const std::string& resource) {
  const auto found = node.capacity().find(resource);
  return found == node.capacity().end() ? 0 : static_cast<int64_t>(found->second);
}

void AddNodeVertices(const v1::Node& node, int64_t rank, const Container& domain, Graph& graph) {
  Vertex vertex{
      .type = "node", .id = rank, .name = node.name(), .rank = rank, .down = !node.schedulable()};
  for (const auto& [key, value] : schema::Sorted(node.labels())) vertex.properties[key] = value;
  const Container added = graph.Add(domain, std::move(vertex));
  for (int64_t core = 0; core < WholeCapacity(node, "cpu"); ++core) {
    graph.Add(added, {.type = "core", .id = core, .rank = rank});
  }
  if (const int64_t mebibytes = WholeCapacity(node, "memory") >> 20; mebibytes > 0) {
    graph.Add(added, {.type = "memory", .rank = rank, .size = mebibytes, .unit = "MB"});
  }
  for (int i = 0; i < node.gpus_size(); ++i) {
    Vertex gpu{.type = "gpu", .id = i, .rank = rank};
    if (!node.gpus(i).type().empty()) gpu.properties["product"] = node.gpus(i).type();
    graph.Add(added, std::move(gpu));
  }
}

}  // namespace

std::string ToJgf(const v1::ListNodesResponse& nodes) {
  Graph graph;
  const Container cluster = graph.Add({}, {.type = "cluster"});
  std::map<std::pair<int64_t, std::string>, Container> domains_by_parent_and_name;
  std::map<std::string, int64_t> counts;
  for (const v1::Node& node : nodes.nodes()) {
    const Container* parent = &cluster;
    for (const v1::Domain& domain : node.topology()) {
      if (domain.level() == "host" || domain.name().empty()) continue;
      // Two levels may use one name, and paths must differ.
      const std::string name = domain.level() + "-" + domain.name();
      const auto [known, is_new] = domains_by_parent_and_name.try_emplace({parent->serial, name});
      if (is_new) {
        const std::string type = domain.level() == "zone" ? "subnet" : domain.level();
        known->second = graph.Add(*parent, {.type = type, .id = counts[type]++, .name = name});
      }
      parent = &known->second;
    }
    AddNodeVertices(node, counts["node"]++, *parent, graph);
  }
  return EscapeControlsInJson(graph.Text());
}

}  // namespace berth::cli
