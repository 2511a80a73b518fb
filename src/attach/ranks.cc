#include "attach/ranks.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "bridges/monarch/names.h"

namespace berth::attach {
namespace {

using Claimants = std::vector<const RankedPod*>;

bool Serves(const RankedPod* pod) { return pod->ready && !pod->ending && !pod->ip.empty(); }

// Empty if the rank is filled.
std::string_view FaultOf(const Claimants& pods) {
  const auto serving = std::ranges::count_if(pods, Serves);
  if (serving > 0) return serving == 1 ? "" : "several ready pods";
  if (pods.empty()) return "no pod";
  if (std::ranges::all_of(pods, &RankedPod::ending)) return "terminating or finished";
  const auto is_placed = [](const RankedPod* pod) { return !pod->ending && !pod->node.empty(); };
  return std::ranges::any_of(pods, is_placed) ? "not ready" : "not scheduled";
}

}  // namespace

std::string RankedPod::Address() const {
  return ip.contains(':') ? fmt::format("tcp://[{}]:{}", ip, port)
                          : fmt::format("tcp://{}:{}", ip, port);
}

void Ranks::Put(kube::Json pod) {
  const kube::Json metadata = pod["metadata"];
  const kube::Json status = pod["status"];
  const std::string_view phase = status["phase"].text();
  const auto stated = bridges::monarch::StatedPort(pod["spec"]);
  pods_[metadata["uid"].string()] = {
      .uid = metadata["uid"].string(),
      .name = metadata["name"].string(),
      .node = pod["spec"]["nodeName"].string(),
      .ip = status["podIP"].string(),
      .port = port_.value_or(stated.value_or(bridges::monarch::kDefaultPort)),
      .rank = ParseNumber<uint32_t>(metadata["labels"][label_].text()),
      .ready = status["conditions"].Find("type", "Ready")["status"].text() == "True",
      .ending = metadata["deletionTimestamp"] || phase == "Succeeded" || phase == "Failed"};
}

std::optional<std::vector<RankedPod>> Ranks::Complete() const {
  if (pods_.size() < count_) return std::nullopt;
  std::vector<RankedPod> ranks;
  for (const Claimants& pods : ByRank()) {
    if (!FaultOf(pods).empty()) return std::nullopt;
    ranks.push_back(**std::ranges::find_if(pods, Serves));
  }
  return ranks;
}

std::string Ranks::DescribeMissing() const {
  std::map<std::string_view, std::vector<uint32_t>> by_fault;
  uint32_t rank = 0;
  for (const Claimants& pods : ByRank()) by_fault[FaultOf(pods)].push_back(rank++);
  by_fault.erase("");
  std::vector<std::string> parts;
  parts.reserve(by_fault.size());
  for (const auto& [fault, ranks] : by_fault) {
    parts.push_back(
        fmt::format("rank{} {} ({})", ranks.size() > 1 ? "s" : "", FormatRuns(ranks), fault));
  }
  const auto unranked =
      std::ranges::count_if(pods_, [](const auto& pod) { return !pod.second.rank; });
  std::string hint;
  if (pods_.empty()) hint = "; no pod matches the selector";
  if (unranked > 0) {
    hint = fmt::format("; no number in the label {} of {}: see --rank-label", label_,
                       Count(unranked, "matching pod"));
  }
  return Enumerate(parts) + hint;
}

bool Ranks::IsLive(const std::string& uid) const {
  const auto found = pods_.find(uid);
  return found != pods_.end() && !found->second.ending;
}

std::vector<Claimants> Ranks::ByRank() const {
  std::vector<Claimants> ranks(count_);
  for (const auto& [uid, pod] : pods_) {
    if (pod.rank && *pod.rank < count_) ranks[*pod.rank].push_back(&pod);
  }
  return ranks;
}

}  // namespace berth::attach
