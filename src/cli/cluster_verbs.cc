#include <algorithm>
#include <cmath>
#include <map>

#include "base/quantity.h"
#include "base/text.h"
#include "berth/v1/api.pb.h"
#include "cli/client.h"
#include "cli/describe.h"
#include "cli/jgf.h"
#include "cli/table.h"
#include "cli/verbs.h"

namespace berth::cli {
namespace {

using Amounts = google::protobuf::Map<std::string, double>;

std::string Amount(const std::string& resource, double amount) {
  if (resource == kCpu || resource.starts_with("gpus")) return DescribeNumber(amount);
  return (amount < 0 ? "-" : "") + FormatAmount(resource, std::llround(std::abs(amount)));
}

// "3/8", for a node or a pool.
template <typename Nodes>
std::string FreeOf(const Nodes& node, const std::string& resource) {
  const auto capacity = node.capacity().find(resource);
  if (capacity == node.capacity().end() || capacity->second == 0) return "";
  const auto free = node.free().find(resource);
  return fmt::format("{}/{}", Amount(resource, free == node.free().end() ? 0 : free->second),
                     Amount(resource, capacity->second));
}

std::string CauseOf(const v1::Node& node) {
  return node.has_until() ? fmt::format("{} (until {})", node.message(), DescribeTime(node.until()))
                          : node.message();
}

std::vector<std::string> NodeRow(const v1::Node& node, bool with_pool) {
  std::vector<std::string> types;
  for (const v1::Gpu& gpu : node.gpus()) {
    if (std::ranges::count(types, gpu.type()) == 0) types.push_back(gpu.type());
  }
  std::vector<std::string> domains;
  for (const v1::Domain& domain : node.topology()) {
    if (domain.name() != node.name()) domains.push_back(domain.level() + "=" + domain.name());
  }
  std::vector<std::string> taints;
  for (const v1::Taint& taint : node.taints()) {
    taints.push_back(fmt::format("{}{}{}:{}", taint.key(), taint.value().empty() ? "" : "=",
                                 taint.value(), taint.effect()));
  }
  return {
      node.name(),       node.state(),        with_pool ? node.pool() : "", FreeOf(node, "gpus"),
      Join(types, ","),  FreeOf(node, "cpu"), FreeOf(node, "memory"),       Join(domains, ","),
      Join(taints, ","), CauseOf(node)};
}

// "cpu=8,gpus=2". A quota of 0 means something, but a use of 0 does not.
std::string ListAmounts(const Amounts& amounts, bool with_zeros) {
  std::vector<std::string> parts;
  for (const auto& [resource, amount] :
       std::map<std::string, double>(amounts.begin(), amounts.end())) {
    if (with_zeros || amount != 0) parts.push_back(resource + "=" + Amount(resource, amount));
  }
  return Join(parts, ",");
}

std::vector<std::string> PoolRow(const v1::Pool& pool) {
  std::vector<std::string> takes;
  if (pool.preemptible()) takes.emplace_back("preemptible");
  if (pool.requires_selector()) takes.emplace_back("--pool");
  const bool sized = !pool.provider().empty();
  return {pool.name(),
          pool.health(),
          std::to_string(pool.priority()),
          fmt::format("{}/{}", pool.ready_nodes(), pool.nodes()),
          std::to_string(pool.running_jobs()),
          FreeOf(pool, "gpus"),
          Join(std::vector(pool.gpu_types().begin(), pool.gpu_types().end()), ","),
          FreeOf(pool, "cpu"),
          FreeOf(pool, "memory"),
          pool.pending_nodes() == 0
              ? ""
              : fmt::format("{} ({})", pool.pending_nodes(), ListAmounts(pool.pending(), false)),
          sized ? fmt::format("{} by {}", pool.max_nodes(), pool.provider()) : "",
          Join(takes, ","),
          pool.message()};
}

// A node that refuses does not keep the others from being tried.
template <typename Request>
Result<int> ActOnNodes(const Invocation& invocation, std::string_view method, Request request) {
  BERTH_ASSIGN(Client client, Client::For(invocation));
  v1::ListNodesResponse changed;
  int code = 0;
  for (const std::string& name : invocation.operands) {
    request.set_name(EscapeRawBytes(name));
    auto node = client.Call<v1::Node>(method, request);
    if (!node && (!client.was_refused() || node.error().code == ErrorCode::kDenied)) {
      return std::unexpected(node.error());
    }
    if (!node) {
      Remark(node.error().message);
      code = 1;
      continue;
    }
    const std::string cause = CauseOf(*node);
    Remark(fmt::format("node {} is {}", name,
                       cause.empty()                      ? node->state()
                       : cause.starts_with(node->state()) ? cause
                                                          : node->state() + ": " + cause));
    *changed.add_nodes() = *std::move(node);
  }
  if (invocation.WantsJson()) BERTH_TRY(PrintJson(changed));
  return code;
}

}  // namespace

Result<int> Nodes(const Invocation& invocation) {
  BERTH_ASSIGN(Client client, Client::For(invocation));
  v1::ListNodesRequest request;
  request.set_page_size(1000);
  v1::ListNodesResponse all;
  do {
    BERTH_ASSIGN(const auto page, client.Call<v1::ListNodesResponse>("ListNodes", request));
    all.mutable_nodes()->MergeFrom(page.nodes());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  if (invocation.WantsJson()) return PrintJson(all);
  if (invocation.Get("output") == "jgf") return Print(ToJgf(all));
  const bool has_pools = std::ranges::any_of(
      all.nodes(), [](const v1::Node& node) { return node.pool() != "default"; });
  Table table({"NAME", "STATE", "POOL", "FREE GPUS", "GPU TYPE", "FREE CPU", "FREE MEMORY",
               "TOPOLOGY", "TAINTS", "CAUSE"});
  for (const v1::Node& node : all.nodes()) {
    table.Add(NodeRow(node, has_pools), 1, node.schedulable() ? Colour::kNone : Colour::kYellow);
  }
  return Print(table.Text());
}

Result<int> DrainNodes(const Invocation& invocation) {
  v1::DrainNodeRequest request;
  for (const char* flag : {"reason", "evict"}) BERTH_TRY(invocation.Fill(flag, request));
  return ActOnNodes(invocation, "DrainNode", request);
}

Result<int> ResumeNodes(const Invocation& invocation) {
  return ActOnNodes(invocation, "ResumeNode", v1::ResumeNodeRequest());
}

Result<int> Pools(const Invocation& invocation) {
  BERTH_ASSIGN(Client client, Client::For(invocation));
  BERTH_ASSIGN(const auto all,
               client.Call<v1::ListPoolsResponse>("ListPools", v1::ListPoolsRequest()));
  if (invocation.WantsJson()) return PrintJson(all);
  Table table({"POOL", "HEALTH", "PRIORITY", "READY", "JOBS", "FREE GPUS", "GPU TYPE", "FREE CPU",
               "FREE MEMORY", "PENDING", "GROWS TO", "NEEDS", "CAUSE"});
  for (const v1::Pool& pool : all.pools()) {
    table.Add(PoolRow(pool), 1, pool.health() == "healthy" ? Colour::kNone : Colour::kYellow);
  }
  return Print(table.Text());
}

Result<int> Queues(const Invocation& invocation) {
  BERTH_ASSIGN(Client client, Client::For(invocation));
  BERTH_ASSIGN(const auto all,
               client.Call<v1::ListQueuesResponse>("ListQueues", v1::ListQueuesRequest()));
  if (invocation.WantsJson()) return PrintJson(all);
  Table table({"QUEUE", "RUNNING", "QUEUED", "WEIGHT", "RECENT SHARE", "USED", "GUARANTEE", "LIMIT",
               "DEFAULT TIME", "MAX TIME", "MAX PRIORITY"});
  std::map<std::string, std::string> child_indents;
  for (const v1::Queue& queue : all.queues()) {
    const std::string indent = child_indents[queue.parent()];
    child_indents[queue.name()] = indent + "  ";
    table.Add({indent + queue.name(), std::to_string(queue.running_jobs()),
               std::to_string(queue.queued_jobs()), DescribeNumber(queue.weight()),
               fmt::format("{:.0f}%", queue.recent_share() * 100), ListAmounts(queue.used(), false),
               ListAmounts(queue.guarantee(), true), ListAmounts(queue.limit(), true),
               queue.default_time(), queue.max_time(),
               queue.has_max_priority() ? std::to_string(queue.max_priority()) : ""});
  }
  return Print(table.Text());
}

Result<int> Usage(const Invocation& invocation) {
  v1::GetUsageRequest request;
  for (const char* flag : {"since", "until", "by", "queue", "user"}) {
    BERTH_TRY(invocation.Fill(flag, request));
  }
  BERTH_ASSIGN(Client client, Client::For(invocation));
  BERTH_ASSIGN(const auto all, client.Call<v1::GetUsageResponse>("GetUsage", request));
  if (invocation.WantsJson()) return PrintJson(all);
  const bool csv = invocation.Get("output") == "csv";
  Table table = csv ? Table({"period", "queue", "user", "gpu_hours", "cpu_hours"})
                    : Table({"PERIOD", "QUEUE", "USER", "GPU-HOURS", "CPU-HOURS"});
  const int decimals = csv ? 6 : 2;
  for (const v1::Usage& row : all.usage()) {
    table.Add({row.period(), row.queue(), row.user(),
               fmt::format("{:.{}f}", row.gpu_hours(), decimals),
               fmt::format("{:.{}f}", row.cpu_hours(), decimals)});
  }
  return Print(csv ? table.Csv() : table.Text());
}

}  // namespace berth::cli
