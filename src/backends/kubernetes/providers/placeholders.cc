// MakePlaceholders, of providers.h.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "backends/kubernetes/providers/pool_labels.h"
#include "backends/kubernetes/providers/pool_pods.h"
#include "base/quantity.h"

namespace berth::backends {
namespace kubernetes {
namespace {

bool PodTolerates(kube::Json pod, const v1::Taint& taint) {
  if (taint.effect() == "PreferNoSchedule") return true;
  return std::ranges::any_of(pod["spec"]["tolerations"].items(), [&taint](kube::Json each) {
    const std::string_view key = each["key"].text();
    const std::string_view effect = each["effect"].text();
    return (key.empty() || key == taint.key()) && (effect.empty() || effect == taint.effect()) &&
           (each["operator"].text() == "Exists" || each["value"].text() == taint.value());
  });
}

class Placeholders final : public sizer::Provider {
 public:
  Placeholders(std::unique_ptr<PoolPods> pods, const PodProviderOptions& options)
      : pods_(std::move(pods)), nodes_(options.nodes) {}

  bool adds_agents() const override { return false; }

  void Create(const sizer::Order& order, Callback<> done) override {
    Survey();
    waiting_[order.name].since = surveys_;
    const auto write = [this, name = order.name](const std::string& owner) {
      return pods_->manifests().Placeholder(name, owner);
    };
    pods_->Create(write, [this, done = std::move(done)](const Result<kube::Json>& pod) {
      if (!pod) return done(std::unexpected(pod.error()));
      Announce(*pod);
      done({});
    });
  }

  void List(Callback<std::vector<sizer::Listed>> done) override {
    pods_->List([this, done = std::move(done)](const Result<std::vector<kube::Json>>& pods) {
      pods ? done(Review(*pods)) : done(std::unexpected(pods.error()));
    });
  }

  void Delete(const std::string& name, Callback<> done) override {
    waiting_.erase(name);
    pods_->Delete(name, done);
  }

 private:
  struct Waiting {
    // The number of the last survey before it was made.
    int64_t since = 0;
    // The node that it has taken, until its keeper is listed.
    std::string node;
    std::string problem;
  };

  static std::string MachineOf(kube::Json pod) {
    return pod["metadata"]["labels"][kMachineLabel].string();
  }

  bool HoldsMachine(const google::protobuf::Map<std::string, double>& amounts) const {
    const auto has = [&amounts](std::string_view name, int64_t wanted, double unit) {
      const auto found = amounts.find(std::string(name));
      return wanted == 0 ||
             (found != amounts.end() && found->second * unit + 0.5 >= static_cast<double>(wanted));
    };
    const PoolManifests& machine = pods_->manifests();
    return has(kCpu, machine.cpu_milli(), kMilli) && has(kMemory, machine.memory_bytes(), 1) &&
           has("gpus", machine.gpus(), 1);
  }

  // The pool's nodes that are ready, and as large as a machine.
  std::vector<v1::Node> Survey() {
    std::vector<v1::Node> nodes = nodes_();
    std::erase_if(nodes, [this](const v1::Node& node) {
      return node.pool() != pods_->manifests().pool().name() || !node.agent().empty() ||
             !node.schedulable() || !HoldsMachine(node.capacity());
    });
    ++surveys_;
    std::map<std::string, int64_t> first_seen;
    for (const v1::Node& node : nodes) {
      first_seen[node.name()] = first_seen_.emplace(node.name(), surveys_).first->second;
    }
    first_seen_ = std::move(first_seen);
    return nodes;
  }

  std::vector<sizer::Listed> Review(const std::vector<kube::Json>& pods) {
    std::map<std::string, sizer::Listed> machines;
    std::vector<kube::Json> placeholders;
    std::set<std::string> taken;
    for (const kube::Json pod : pods) {
      const std::string node = pod["spec"]["nodeName"].string();
      if (node.empty()) {
        placeholders.push_back(pod);
        continue;
      }
      machines[MachineOf(pod)] = {MachineOf(pod), node, PodTrouble(pod)};
      waiting_.erase(MachineOf(pod));
      taken.insert(node);
    }
    for (const auto& [machine, waiting] : waiting_) taken.insert(waiting.node);
    const std::vector<v1::Node> nodes = placeholders.empty() ? std::vector<v1::Node>() : Survey();
    for (const kube::Json pod : placeholders) {
      const std::string machine = MachineOf(pod);
      if (machines.contains(machine)) {
        pods_->Discard(machine, pod["metadata"]["uid"].string());
        continue;
      }
      Waiting& waiting = waiting_.emplace(machine, Waiting{surveys_}).first->second;
      if (waiting.node.empty()) Seek(pod, nodes, taken, waiting);
      machines[machine] = {machine, waiting.node,
                           waiting.problem.empty() ? PodTrouble(pod) : waiting.problem};
    }
    std::vector<sizer::Listed> listed;
    listed.reserve(machines.size());
    for (auto& [name, machine] : machines) listed.push_back(std::move(machine));
    return listed;
  }

  // A job may be on a new node before this sees it. An old one that has room would keep the
  // autoscaler from adding any, so it counts too.
  void Seek(kube::Json pod, const std::vector<v1::Node>& nodes, std::set<std::string>& taken,
            Waiting& waiting) {
    const auto found = std::ranges::find_if(nodes, [&](const v1::Node& node) {
      return !taken.contains(node.name()) &&
             (first_seen_.at(node.name()) > waiting.since || HoldsMachine(node.free())) &&
             std::ranges::all_of(
                 node.taints(), [pod](const v1::Taint& taint) { return PodTolerates(pod, taint); });
    });
    if (found == nodes.end()) return Announce(pod);
    taken.insert(waiting.node = found->name());
    Keep(MachineOf(pod), pod["metadata"]["uid"].string(), found->name());
  }

  void Announce(kube::Json pod) {
    if (pod["status"]["conditions"].Find("type", "PodScheduled")) return;
    const std::string machine = MachineOf(pod);
    pods_->Send(
        MarkUnschedulable(pods_->name_space(), machine, pod["metadata"]["resourceVersion"].text(),
                          "waiting for the cluster's autoscaler to add a node"),
        "mark a pod as unschedulable",
        [this, machine](const Result<kube::Json>& answer) { Note(machine, answer); });
  }

  void Keep(const std::string& machine, const std::string& uid, const std::string& node) {
    const auto write = [this, machine, node](const std::string& owner) {
      return pods_->manifests().Keeper(machine, node, owner);
    };
    pods_->Create(write, [this, machine, uid](const Result<kube::Json>& keeper) {
      keeper ? pods_->Discard(machine, uid) : Note(machine, keeper);
    });
  }

  // The next List tries again.
  void Note(const std::string& machine, const Result<kube::Json>& answer) {
    const auto found = waiting_.find(machine);
    if (found == waiting_.end()) return;
    found->second.problem = answer ? "" : answer.error().message;
    if (!answer) found->second.node.clear();
  }

  const std::unique_ptr<PoolPods> pods_;
  const std::function<std::vector<v1::Node>()> nodes_;
  int64_t surveys_ = 0;
  // By node, the number of the survey that first found it.
  std::map<std::string, int64_t> first_seen_;
  std::map<std::string, Waiting> waiting_;
};

}  // namespace
}  // namespace kubernetes

std::unique_ptr<sizer::Provider> MakePlaceholders(net::EventLoop& loop,
                                                  const PodProviderOptions& options,
                                                  const v1::Config& config,
                                                  const v1::PoolConfig& pool) {
  auto pods = std::make_unique<kubernetes::PoolPods>(loop, options, config, pool);
  return std::make_unique<kubernetes::Placeholders>(std::move(pods), options);
}

}  // namespace berth::backends
