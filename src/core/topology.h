#pragma once

// How nodes group into domains, level by level, as their labels say.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/cluster.h"
#include "core/names.h"
#include "core/policy.h"

namespace berth::core {

inline constexpr std::string_view kHostLevel = "host";
inline constexpr int kNoDomain = -1;

// One way to divide the nodes.
class Level {
 public:
  // A node's domain is named by the first of `labels` that it has. Domains of one name are
  // distinct if their nodes differ in a label of `within`. With no labels, each node is a domain.
  Level(std::string name, std::vector<std::string> labels, std::vector<std::string> within = {})
      : name_(std::move(name)), labels_(std::move(labels)), within_(std::move(within)) {}

  void Refresh(const Cluster& cluster);

  const std::string& name() const { return name_; }
  const std::vector<std::string>& labels() const { return labels_; }
  bool is_host() const { return labels_.empty(); }
  // How many domains have nodes.
  int domains() const { return domains_; }
  int DomainOf(NodeId node) const { return domain_of_[node]; }
  // For a node that is in a domain.
  const std::string& DomainName(const Node& node) const;

 private:
  const std::string* LabelOf(const Node& node) const;

  std::string name_;
  std::vector<std::string> labels_;
  std::vector<std::string> within_;
  Names paths_;
  std::vector<int> domain_of_;
  std::vector<int> members_;  // by domain
  int domains_ = 0;
  uint64_t position_ = 0;
};

class Topology {
 public:
  explicit Topology(const Cluster& cluster) : cluster_(cluster) { Configure({}); }

  void Configure(const std::vector<TopologyLevel>& levels);

  // Those that have domains, narrowest first, beginning with the host.
  std::vector<const Level*> Levels();
  // By a level's name or a label key; null for the empty name. It may have no domains. The result
  // is good until Configure or Tidy.
  const Level* Find(std::string_view name);
  // By a label key alone, whatever levels there are.
  const Level* OfLabel(const std::string& key);
  // Forgets label keys that were asked for and that no node has.
  void Tidy();

 private:
  const Cluster& cluster_;
  std::vector<Level> levels_;  // widest first, ending with the host
  std::map<std::string, Level, std::less<>> by_label_;
  // The levels are the operator's own.
  bool configured_ = false;
};

}  // namespace berth::core
