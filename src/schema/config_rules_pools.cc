#include "schema/config_rules_pools.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/quantity.h"
#include "base/text.h"
#include "base/time.h"
#include "schema/config_rules.h"
#include "schema/field_checks.h"
#include "schema/image_name.h"
#include "schema/names.h"

namespace berth::schema {
namespace {

constexpr int kMostPools = 255;
// The names of its machines hold it, and are DNS labels.
constexpr size_t kLongestSizedPool = 36;
constexpr uint32_t kMostMachines = 100'000;
constexpr uint32_t kMostPoolMachineGpus = 1024;

template <typename... Args>
Result<> Blame(std::string_view field, fmt::format_string<Args...> format, Args&&... args) {
  return InField<void>(field, Invalid(format, std::forward<Args>(args)...));
}

struct Period {
  std::string_view field;
  bool given = false;
  const std::string& text;
  bool may_be_zero = false;
};

Result<> CheckPeriods(std::initializer_list<Period> periods) {
  for (const Period& period : periods) {
    if (!period.given) continue;
    BERTH_TRY(InField(period.field,
                      period.may_be_zero ? ParseDuration(period.text) : ParsePeriod(period.text)));
  }
  return {};
}

template <typename Items>
Result<> CheckListed(std::string_view noun, const std::string& name, const Items& items,
                     std::vector<std::string> names = {}) {
  for (const auto& item : items) names.push_back(item.name());
  if (std::ranges::count(names, name) > 0) return {};
  return Invalid("there is no {} \"{}\": {}", noun, Printable(name),
                 Suggest(name, names, fmt::format("add it to {}s", noun)));
}

// By field.
Result<std::map<std::string, int64_t>> ParsePoolAmounts(const v1::PoolAmounts& given) {
  std::map<std::string, int64_t> amounts = {{"cpu", 0}, {"memory", 0}, {"gpus", given.gpus()}};
  if (given.has_cpu()) {
    BERTH_ASSIGN(amounts["cpu"], InField("cpu", ParseMilli(given.cpu())));
  }
  if (given.has_memory()) {
    BERTH_ASSIGN(amounts["memory"], InField("memory", ParseBytes(given.memory())));
  }
  return amounts;
}

Result<> CheckMachineCounts(const v1::SizingConfig& sizing) {
  if (!sizing.has_max_machines()) return Invalid("give maxMachines, which bounds what it can cost");
  if (sizing.max_machines() > kMostMachines) {
    return Blame("maxMachines", "a pool has at most {} machines", kMostMachines);
  }
  if (sizing.min_machines() <= sizing.max_machines()) return {};
  return Blame("minMachines", "this is above maxMachines: lower it, or raise that");
}

Result<> CheckSizing(const v1::SizingConfig& sizing) {
  BERTH_ASSIGN(auto machine, InField("machine", ParsePoolAmounts(sizing.machine())));
  if (machine["cpu"] == 0 || machine["memory"] == 0) {
    return Blame("machine", "say what one machine offers, as in {{cpu: 8, memory: 32Gi, gpus: 1}}");
  }
  if (sizing.machine().gpus() > kMostPoolMachineGpus) {
    return Blame("machine.gpus", "a machine has at most {} GPUs", kMostPoolMachineGpus);
  }
  BERTH_TRY(CheckMachineCounts(sizing));
  BERTH_ASSIGN(const auto kept, InField("minFree", ParsePoolAmounts(sizing.min_free())));
  for (const auto& [field, amount] : kept) {
    const double most = static_cast<double>(machine[field]) * sizing.max_machines();
    if (static_cast<double>(amount) > most && sizing.max_machines() > 0) {
      return Blame(
          "minFree." + field,
          "this is more than maxMachines machines have: lower it, or raise what they have");
    }
  }
  return CheckPeriods({{"idleTimeout", sizing.has_idle_timeout(), sizing.idle_timeout(), true},
                       {"startTimeout", sizing.has_start_timeout(), sizing.start_timeout()},
                       {"lostTimeout", sizing.has_lost_timeout(), sizing.lost_timeout()},
                       {"listInterval", sizing.has_list_interval(), sizing.list_interval()}});
}

Result<> CheckHealth(const v1::PoolConfig& pool) {
  const v1::PoolHealthConfig& health = pool.health();
  if (health.has_max_pending() && !IsSized(pool)) {
    return Blame("maxPending", "only a pool with a provider has pending machines: remove this");
  }
  if (IsSized(pool) && health.min_ready() > pool.sizing().max_machines()) {
    return Blame("minReady",
                 "this is above sizing.maxMachines, so the pool would never be healthy: lower it");
  }
  return CheckPeriods({{"maxStartTime", health.has_max_start_time(), health.max_start_time()},
                       {"degradeAfter", health.has_degrade_after(), health.degrade_after(), true},
                       {"recoverAfter", health.has_recover_after(), health.recover_after(), true}});
}

// For the providers that make pods.
template <typename Provider>
Result<> CheckPodProvider(const Provider& provider, const v1::Config& config) {
  if (provider.has_image()) BERTH_TRY(InField("image", ParseImageName(provider.image())));
  if (provider.has_namespace_())
    BERTH_TRY(InField("namespace", CheckDnsLabel(provider.namespace_())));
  if (!provider.has_template_()) return {};
  return InField("template", CheckListed("template", provider.template_(), config.templates()));
}

Result<> CheckWorkers(const v1::PoolConfig& pool, const v1::Config& config) {
  const v1::WorkersConfig& workers = pool.workers();
  if (pool.name() == kDefaultPool) {
    return Invalid(
        "pool default has the cluster's own nodes: give the workers a pool of another name");
  }
  if (!workers.has_image()) return Invalid("give the image in which jobs are to run");
  if (workers.has_agent_image())
    BERTH_TRY(InField("agentImage", ParseImageName(workers.agent_image())));
  return CheckPodProvider(workers, config);
}

Result<> CheckPlaceholders(const v1::PoolConfig& pool, const v1::Config& config) {
  if (pool.node_selector().empty() && pool.name() != kDefaultPool) {
    return Invalid("the nodes that come would not be in this pool: give it a nodeSelector");
  }
  return CheckPodProvider(pool.placeholders(), config);
}

Result<> CheckCommands(const v1::CommandsConfig& commands) {
  for (const auto& [field, words] :
       {std::pair("create", &commands.create()), std::pair("list", &commands.list()),
        std::pair("delete", &commands.delete_())}) {
    if (words->empty()) {
      return Invalid("{} is missing: give all of create, list and delete", field);
    }
  }
  if (commands.has_concurrency() && commands.concurrency() == 0) {
    return Blame("concurrency", "this must be above 0");
  }
  return CheckPeriods({{"timeout", commands.has_timeout(), commands.timeout()}});
}

Result<> CheckProvider(const v1::PoolConfig& pool, const v1::Config& config) {
  if (!IsSized(pool)) {
    if (!pool.has_sizing()) return {};
    return Blame("sizing",
                 "nothing would add its machines: give workers, placeholders or commands");
  }
  if (std::ranges::count(
          std::array{pool.has_workers(), pool.has_placeholders(), pool.has_commands()}, true) > 1) {
    return Invalid("a pool has one provider: keep one of workers, placeholders and commands");
  }
  BERTH_TRY(InField("name", CheckDnsLabel(pool.name(), kLongestSizedPool)));
  if (!pool.has_sizing()) return Invalid("a provider needs sizing, with machine and maxMachines");
  BERTH_TRY(InField("sizing", CheckSizing(pool.sizing())));
  if (pool.sizing().machine().gpus() > 0 && !pool.has_gpu_type()) {
    return Blame("sizing.machine.gpus", "jobs ask for GPUs by type: give the pool a gpuType");
  }
  if (pool.has_workers() && pool.has_gpu_type() && pool.sizing().machine().gpus() == 0) {
    return Blame("gpuType", "its workers have no GPUs: remove this, or give sizing.machine.gpus");
  }
  if (pool.has_workers()) return InField("workers", CheckWorkers(pool, config));
  if (pool.has_commands()) return InField("commands", CheckCommands(pool.commands()));
  if (pool.has_lease()) {
    return Blame("lease", "a lease is for agents, and placeholders add none: remove it");
  }
  return InField("placeholders", CheckPlaceholders(pool, config));
}

Result<> CheckPoolSelector(const v1::PoolConfig& pool, const v1::Config& config) {
  BERTH_TRY(CheckLabels(pool.node_selector()));
  if (pool.node_selector().empty() || pool.has_workers()) return {};
  if (pool.name() == kDefaultPool) {
    return Invalid("pool default has the nodes that no other selects: rename it, or remove this");
  }
  for (const v1::PoolConfig& earlier : config.pools()) {
    if (&earlier == &pool) break;
    if (!earlier.node_selector().empty() && !earlier.has_workers() &&
        std::ranges::includes(Sorted(pool.node_selector()), Sorted(earlier.node_selector()))) {
      return Invalid(
          "pool {} comes first, and takes all these nodes: move this pool above it, or narrow its "
          "selector",
          earlier.name());
    }
  }
  return {};
}

Result<> CheckPoolQueues(const v1::PoolConfig& pool, const v1::Config& config) {
  std::set<std::string> seen;
  for (int i = 0; i < pool.queues_size(); ++i) {
    const std::string field = fmt::format("queues[{}]", i);
    BERTH_TRY(InField(field, CheckListed("queue", pool.queues(i), config.queues(),
                                         {std::string(kDefaultQueue)})));
    if (!seen.insert(pool.queues(i)).second)
      return Blame(field, "this is listed twice: remove one");
  }
  return {};
}

Result<> CheckPool(const v1::PoolConfig& pool, const v1::Config& config) {
  if (pool.name().empty()) return Invalid("a pool needs a name");
  BERTH_TRY(InField("name", CheckName(pool.name())));
  if (&*std::ranges::find(config.pools(), pool.name(), &v1::PoolConfig::name) != &pool) {
    return Blame("name", "another pool is named {}: rename one", pool.name());
  }
  const std::string& type = pool.gpu_type();
  if (pool.has_gpu_type() && (Trim(type).empty() || type.find_first_of(",|") != std::string::npos ||
                              Printable(type) != type)) {
    return Blame("gpuType", "name one type, such as h100");
  }
  BERTH_TRY(InField("nodeSelector", CheckPoolSelector(pool, config)));
  BERTH_TRY(CheckPoolQueues(pool, config));
  BERTH_TRY(CheckPeriods({{"lease", pool.has_lease(), pool.lease()}}));
  BERTH_TRY(CheckProvider(pool, config));
  return InField("health", CheckHealth(pool));
}

// A name, or an IPv4 or IPv6 address.
bool IsAddress(std::string_view host) {
  const std::string lower = ToLower(host);
  if (std::ranges::count(lower, ':') > 1) {
    return lower.find_first_not_of("0123456789abcdef:.") == std::string::npos;
  }
  return std::ranges::all_of(Split(lower, '.'),
                             [](auto label) { return CheckDnsLabel(label).has_value(); });
}

Result<> CheckAgentServer(std::string_view server) {
  const size_t colon = server.rfind(':');
  std::string_view host = server.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (colon != std::string_view::npos && bracketed == host.contains(':') && IsAddress(host) &&
      ParseNumber<uint16_t>(server.substr(colon + 1)) > 0) {
    return {};
  }
  return Invalid("\"{}\" is not an address: write one like berth.example.com:8421",
                 Printable(server));
}

Result<> CheckAgents(const v1::Config& config) {
  const v1::AgentsConfig& agents = config.agents();
  for (const std::string_view server : Split(agents.server(), ',')) {
    if (agents.has_server()) BERTH_TRY(InField("server", CheckAgentServer(Trim(server))));
  }
  if (agents.has_ca_file() && !agents.ca_file().starts_with('/')) {
    return Blame("caFile", "\"{}\" is not an absolute path: start it with /",
                 Printable(agents.ca_file()));
  }
  const auto starts_agents = [](const v1::PoolConfig& pool) {
    return pool.has_workers() || pool.has_commands();
  };
  if ((!agents.has_server() && !agents.has_ca_file()) ||
      std::ranges::any_of(config.pools(), starts_agents))
    return {};
  return Invalid(
      "this is only for the agents that Berth starts: remove it, or give a pool workers or "
      "commands");
}

Result<> CheckMachineAsAgent(const v1::MachineConfig& machine) {
  if (machine.has_address() && !IsAddress(machine.address())) {
    return Blame("address",
                 "\"{}\" is not an address: give a host's name or an IP address, with no port",
                 Printable(machine.address()));
  }
  const v1::ContainersConfig& containers = machine.containers();
  if (containers.has_engine() && !containers.engine().starts_with('/')) {
    if (!CheckChoice(containers.engine(), {"podman", "docker", "none"})) {
      return Blame("containers.engine",
                   "\"{}\" is no engine: give podman, docker, none, or an absolute path",
                   Printable(containers.engine()));
    }
  }
  if (containers.engine() != "none" || containers.args().empty()) return {};
  return Blame("containers.args", "with the engine none these have no effect: remove them");
}

}  // namespace

Result<> CheckPoolSettings(const v1::Config& config) {
  if (config.pools_size() > kMostPools) return Blame("pools", "give at most {} pools", kMostPools);
  for (int i = 0; i < config.pools_size(); ++i) {
    BERTH_TRY(InField(fmt::format("pools[{}]", i), CheckPool(config.pools(i), config)));
  }
  BERTH_TRY(InField("agents", CheckAgents(config)));
  return InField("machine", CheckMachineAsAgent(config.machine()));
}

}  // namespace berth::schema
