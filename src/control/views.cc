#include "control/views.h"

#include <algorithm>
#include <ranges>

#include "base/quantity.h"
#include "base/text.h"
#include "control/explain/explanations.h"
#include "control/jobs/array_status.h"
#include "control/to_core.h"
#include "schema/job_rules.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

using AmountMap = google::protobuf::Map<std::string, double>;

constexpr const char* kGpus = "gpus";
constexpr size_t kLinesShown = 10;
constexpr size_t kLongestLine = 500;

double InWholeUnits(std::string_view resource, int64_t amount) {
  const auto exact = static_cast<double>(amount);
  return resource == kCpu || resource == kGpus ? exact / kMilli : exact;
}

void AddAmounts(const core::Amounts& amounts, AmountMap& map) {
  for (const auto& [resource, value] : amounts) map[resource] = InWholeUnits(resource, value);
}

void AddGpuTypes(const std::vector<core::GpuTypeAmount>& types, AmountMap& map) {
  for (const auto& [type, milli] : types) {
    if (!type.empty()) map[fmt::format("{}/{}", kGpus, type)] = InWholeUnits(kGpus, milli);
  }
}

void AddQuota(const core::Quota& quota, AmountMap& map) {
  AddAmounts(quota.resources, map);
  if (quota.gpu_milli) map[kGpus] = InWholeUnits(kGpus, *quota.gpu_milli);
  AddGpuTypes(quota.gpu_types, map);
}

v1::Totals ToTotals(const JobRecord& job) {
  v1::Totals totals;
  // Summed in thousandths, which are exact.
  std::map<std::string_view, double> sums;
  for (int i = 0; i < job.definition.roles_size(); ++i) {
    const uint32_t replicas = job.definition.spec().roles(i).replicas();
    totals.set_replicas(totals.replicas() + replicas);
    sums[kGpus] += static_cast<double>(job.Held(i).gpu_milli()) * replicas;
    for (const auto& [resource, amount] : job.Held(i).resources()) {
      sums[resource] += static_cast<double>(amount) * replicas;
    }
  }
  totals.set_gpus(sums[kGpus] / kMilli);
  totals.set_cpu(sums[kCpu] / kMilli);
  totals.set_memory_bytes(sums[kMemory]);
  return totals;
}

std::string AsShown(std::string_view line) {
  while (line.ends_with('\r')) line.remove_suffix(1);
  line.remove_prefix(line.rfind('\r') + 1);
  std::string shown(line.substr(0, kLongestLine));
  std::ranges::replace(shown, '\t', ' ');
  return Printable(shown) + (line.size() > kLongestLine ? "..." : "");
}

v1::Queue ToQueue(const core::QueueView& view, const Rules& rules) {
  v1::Queue queue;
  queue.set_name(view.queue.name);
  queue.set_parent(view.queue.parent);
  queue.set_weight(view.queue.weight);
  AddQuota(view.queue.guarantee, *queue.mutable_guarantee());
  AddQuota(view.queue.limit, *queue.mutable_limit());
  AddQuota({view.used, view.used_gpu_milli, view.used_gpu_products}, *queue.mutable_used());
  queue.set_running_jobs(view.running);
  queue.set_queued_jobs(view.waiting);
  queue.set_recent_share(view.share);
  if (const auto found = rules.queues.find(view.queue.name); found != rules.queues.end()) {
    const QueueRules& own = found->second;
    if (own.default_time) queue.set_default_time(FormatDuration(*own.default_time));
    if (own.max_time) queue.set_max_time(FormatDuration(*own.max_time));
    if (own.max_priority) queue.set_max_priority(*own.max_priority);
  }
  return queue;
}

void AddSubtree(const std::multimap<std::string, v1::Queue>& by_parent, const std::string& parent,
                v1::ListQueuesResponse& response) {
  const auto [first, last] = by_parent.equal_range(parent);
  for (auto child = first; child != last; ++child) {
    *response.add_queues() = child->second;
    AddSubtree(by_parent, child->second.name(), response);
  }
}

}  // namespace

v1::Job ToSummary(const JobRecord& job) {
  v1::Job view;
  view.set_id(job.id);
  view.set_name(job.definition.spec().name());
  view.set_queue(job.definition.spec().queue());
  view.set_owner(job.definition.owner());
  view.set_bridge(job.definition.bridge());
  view.set_namespace_(job.definition.workload().namespace_());
  *view.mutable_submit_time() = schema::ToTimestamp(Time(Duration(job.definition.submit_micros())));
  *view.mutable_totals() = ToTotals(job);
  if (job.status.history().empty()) return view;

  view.set_state(job.state());
  view.set_reason(StateReason(job));
  view.set_ready(job.ready());
  view.set_retries_used(job.status.retries_used());
  view.set_restarts(job.status.restarts());
  *view.mutable_warnings() = job.status.warnings();
  if (job.is_task()) *view.mutable_task() = job.definition.task();
  if (job.is_array()) {
    *view.mutable_array() = ToArray(job.status.array(), /*with_lists=*/false);
    const auto& history = job.status.history();
    const auto first = std::ranges::find(history, v1::Job::running, &v1::Transition::state);
    if (first != history.end()) *view.mutable_start_time() = first->time();
  }
  view.set_message(StateMessage(job));
  if (job.status.has_exit_code()) view.set_exit_code(job.status.exit_code());
  if (!job.status.attempts().empty()) *view.mutable_start_time() = job.attempt().start_time();
  if (schema::HasEnded(job.state())) {
    const bool ended_running =
        !job.status.attempts().empty() && job.attempt().reason() == job.latest().reason();
    *view.mutable_end_time() = ended_running ? job.attempt().end_time() : job.latest().time();
  }
  return view;
}

v1::Job ToFullJob(const JobRecord& job) {
  v1::Job view = ToSummary(job);
  *view.mutable_spec() = job.definition.spec();
  for (int i = 0; i < job.definition.roles_size(); ++i) {
    const std::string& pinned = job.definition.roles(i).image();
    if (!pinned.empty()) view.mutable_spec()->mutable_roles(i)->set_image(pinned);
  }
  *view.mutable_history() = job.status.history();
  *view.mutable_attempts() = job.status.attempts();
  if (job.is_array()) *view.mutable_array() = ToArray(job.status.array(), /*with_lists=*/true);
  if (job.active()) *view.mutable_ranks() = job.attempt().replicas();
  const v1::Replica* failed =
      job.status.attempts().empty() ? nullptr : FailedReplica(job.attempt());
  if (failed != nullptr) *view.mutable_failure()->mutable_replica() = *failed;
  return view;
}

std::vector<std::string> LastLines(const std::vector<v1::LogChunk>& newest_first) {
  std::string text;
  for (const v1::LogChunk& chunk : std::views::reverse(newest_first)) text += chunk.data();
  while (text.ends_with('\n')) text.pop_back();
  if (text.empty()) return {};
  const std::vector<std::string_view> lines = Split(text, '\n');
  std::vector<std::string> last;
  for (size_t i = lines.size() - std::min(lines.size(), kLinesShown); i < lines.size(); ++i) {
    last.push_back(AsShown(lines[i]));
  }
  return last;
}

AmountMap ToAmountMap(const core::Amounts& amounts, int64_t gpus) {
  AmountMap map;
  AddAmounts(amounts, map);
  map[kGpus] = static_cast<double>(gpus);
  return map;
}

v1::Node ToNode(const core::NodeView& view) {
  v1::Node node;
  node.set_name(view.node.name);
  node.set_schedulable(view.node.schedulable);
  node.mutable_labels()->insert(view.node.labels.begin(), view.node.labels.end());
  AddAmounts(view.node.resources, *node.mutable_capacity());
  AddAmounts(view.free, *node.mutable_free());
  int64_t free_milli = 0;
  for (size_t i = 0; i < view.device_use.size(); ++i) {
    v1::Gpu& gpu = *node.add_gpus();
    gpu.set_type(view.node.gpus[i]);
    gpu.set_free(InWholeUnits(kGpus, std::max<int64_t>(kMilli - view.device_use[i], 0)));
    free_milli += kMilli - view.device_use[i];
  }
  (*node.mutable_capacity())[kGpus] = node.gpus_size();
  (*node.mutable_free())[kGpus] = InWholeUnits(kGpus, free_milli);
  for (const core::Taint& taint : view.node.taints) {
    v1::Taint& shown = *node.add_taints();
    shown.set_key(taint.key);
    shown.set_value(taint.value);
    shown.set_effect(std::string(TaintEffectName(taint.effect)));
  }
  for (const core::DomainName& domain : view.topology) {
    v1::Domain& shown = *node.add_topology();
    shown.set_level(domain.level);
    shown.set_name(domain.domain);
  }
  return node;
}

v1::ListQueuesResponse ToQueues(const std::vector<core::QueueView>& views, const Rules& rules,
                                const Principal& reader) {
  std::multimap<std::string, v1::Queue> by_parent;
  for (const core::QueueView& view : views) {
    if (!reader.Sees(view.queue.name)) continue;
    v1::Queue queue = ToQueue(view, rules);
    if (!reader.Sees(queue.parent())) queue.clear_parent();
    by_parent.emplace(queue.parent(), queue);
  }
  v1::ListQueuesResponse response;
  AddSubtree(by_parent, "", response);
  return response;
}

}  // namespace berth::control
