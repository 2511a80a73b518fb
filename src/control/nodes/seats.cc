#include "control/nodes/seats.h"

#include <limits>
#include <utility>

#include "control/to_core.h"
#include "control/workloads/pod_rules.h"

namespace berth::control {
namespace {

constexpr Duration kSeatSearchPause = std::chrono::milliseconds(500);

}  // namespace

void Seats::Want(const internal::SeatWanted& wanted) {
  parts_.scheduler.RemoveOccupant(wanted.pod().key());
  wishes_[wanted.pod().key()] = {wanted};
}

void Seats::OnPass() {
  if (wishes_.empty() || !parts_.sites.Problem("").empty()) return;
  missed_pass_ = pause_ != nullptr;
  if (missed_pass_) return;
  for (auto entry = wishes_.begin(); entry != wishes_.end();) {
    Wish& wish = entry->second;
    internal::Command command;
    internal::Seat& seat = *command.mutable_seat();
    seat.set_key(entry->first);
    seat.set_node(FindNode(wish.wanted));
    if (seat.node().empty()) {
      if (!std::exchange(wish.refused, true)) parts_.backend.Send(command);
      ++entry;
      continue;
    }
    wish.wanted.mutable_pod()->set_node(seat.node());
    parts_.scheduler.PutOccupant(ToCore(wish.wanted.pod()));
    parts_.backend.Send(command);
    entry = wishes_.erase(entry);
  }
  if (wishes_.empty()) return;
  pause_ = parts_.loop.After(kSeatSearchPause, [this] {
    pause_.reset();
    if (missed_pass_) parts_.request_pass();
  });
}

std::string Seats::FindNode(const internal::SeatWanted& wanted) {
  const Time now = parts_.loop.Now();
  // With a higher priority it would displace some jobs' reservations.
  core::Request request{
      .priority = std::numeric_limits<int32_t>::min(), .submitted = now, .never_preempts = true};
  request.outside_quotas = true;
  const internal::PodRules& rules = wanted.pod().rules();
  core::Role& role = request.roles.emplace_back(ToCore(v1::Role(), wanted.pod().demand()));
  role.count = 1;
  role.node_selector.insert(rules.node_selector().begin(), rules.node_selector().end());
  ApplyRules(rules, role);
  parts_.sites.venues().KeepToWorkerHosts(request);
  const auto search = [&] {
    const core::DryRun run = parts_.scheduler.Try(request, now);
    return run.replicas.empty() || !run.victims.empty() ? "" : run.replicas.front().node;
  };
  if (wanted.gpu_type().empty()) return search();
  role.gpu_types = {wanted.gpu_type()};
  if (std::string node = search(); !node.empty()) return node;
  // The pool's type also stands for GPUs whose node names none.
  role.gpu_types.clear();
  const std::string node = search();
  return parts_.nodes.GpuProduct(node).empty() ? node : "";
}

}  // namespace berth::control
