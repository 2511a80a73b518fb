#include "shim/slurm/naming.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "shim/slurm/hostlist.h"
#include "shim/slurm/layout.h"

namespace berth::shim {
namespace {

// What Slurm writes for %a outside an array.
constexpr uint32_t kNoIndex = 4'294'967'294;
constexpr uint32_t kWidestNumber = 10;

// All of 127.0.0.0/8 is this machine.
std::string LoopbackName(uint32_t rank) {
  return Cat({"127.", Decimal(rank / 254 / 256), ".", Decimal(rank / 254 % 256), ".",
              Decimal(rank % 254 + 1)});
}

// Another way to write an IPv4 address: with its first part in octal, after any number of zeros.
std::optional<std::string> Respell(const std::string& address, uint32_t zeros) {
  const Words parts = Pieces(address, ".");
  if (parts.size() != 4 || !ParseCount(parts[0]) || !ParseCount(parts[3])) return std::nullopt;
  const uint32_t first = *ParseCount(parts[0]);
  return Cat({std::string(zeros, '0'), Decimal(first / 64 * 100 + first / 8 % 8 * 10 + first % 8),
              std::string_view(address).substr(parts[0].size())});
}

std::optional<std::string> Filling(char letter, size_t width, const Card& card,
                                   const Writer& writer) {
  switch (letter) {
    case '%': return "%";
    case 'A': return Decimal(card.array != 0 ? card.array : card.job, width);
    case 'a': return Decimal(card.array != 0 ? card.index : kNoIndex, width);
    case 'b': return Decimal(card.index % 10, width);
    case 'j': return Decimal(card.job, width);
    case 'J': return Decimal(card.job, width) + (writer.step ? "." + Decimal(*writer.step) : "");
    case 's': return writer.step ? Decimal(*writer.step, width) : "batch";
    case 'N': return std::string(writer.node);
    case 'n': return Decimal(writer.node_id, width);
    case 't': return Decimal(writer.task, width);
    case 'u': return card.owner;
    case 'x': return card.name;
    default: return std::nullopt;
  }
}

void AddStated(const Card& card, Variables& env) {
  const auto state = [&env](const char* name, uint64_t number) {
    if (number != 0) env.Set(name, number);
  };
  const uint32_t tasks = card.tasks != 0 ? card.tasks : card.tasks_per_node * card.replicas();
  state("SLURM_NTASKS", tasks);
  state("SLURM_NPROCS", tasks);
  state("SLURM_NTASKS_PER_NODE", card.tasks_per_node);
  state("SLURM_CPUS_PER_TASK", card.cpus_per_task);
  state("SLURM_GPUS_PER_TASK", card.gpus_per_task);
  state("SLURM_GPUS_ON_NODE", card.gpus);
  state("SLURM_RESTART_COUNT", card.attempt);
  state("SLURM_JOB_START_TIME", card.start_seconds);
  state("SLURM_JOB_END_TIME", card.end_seconds);
  state("SLURM_ARRAY_JOB_ID", card.array);
  if (card.array != 0) env.Set("SLURM_ARRAY_TASK_ID", card.index);
}

}  // namespace

std::string ReplicaLabel(const Card& card, uint32_t rank) {
  return Cat({card.role, "-", Decimal(rank)});
}

Words NodeNames(const Card& card, std::string_view resolv_conf) {
  // A pod searches its gang's domain, which Berth takes to be under the usual one.
  const bool by_label =
      card.in_pod && std::ranges::count(Pieces(resolv_conf, " \t\n"), "svc.cluster.local") > 0;
  Words names;
  std::map<std::string_view, uint32_t> seen;
  for (uint32_t rank = 0; rank < card.replicas(); ++rank) {
    const std::string& host = card.hosts[rank];
    const uint32_t earlier = seen[host]++;
    if (by_label) {
      names.push_back(ReplicaLabel(card, rank));
    } else if (host == "localhost" && card.replicas() > 1) {
      names.push_back(LoopbackName(rank));
    } else if (earlier == 0) {
      names.push_back(host);
    } else {
      names.push_back(Respell(host, earlier).value_or(ReplicaLabel(card, rank)));
    }
  }
  return names;
}

std::string OwnHostname() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

std::optional<uint32_t> FindNode(const Card& card, const Words& names, const Words& hostnames,
                                 std::string_view name, uint32_t own_rank) {
  for (const Words* list : {&names, &card.hosts}) {
    const auto found = std::ranges::find(*list, name);
    if (found != list->end()) return found - list->begin();
  }
  const auto rank = ParseCount(name.substr(name.rfind('-') + 1));
  if (rank && *rank < card.replicas() && name == ReplicaLabel(card, *rank)) return rank;
  const auto is_meant = [name](std::string_view hostname) {
    return name == hostname || name == hostname.substr(0, hostname.find('.'));
  };
  if (is_meant(OwnHostname())) return own_rank;
  const auto found = std::ranges::find_if(hostnames, is_meant);
  if (found != hostnames.end()) return found - hostnames.begin();
  return std::nullopt;
}

void AddJobVariables(const Card& card, const Words& names, uint32_t rank, const Words& gpus,
                     Variables& env) {
  for (const char* name : {"SLURM_JOB_ID", "SLURM_JOBID"}) env.Set(name, card.job);
  for (const char* name : {"SLURM_JOB_NUM_NODES", "SLURM_NNODES"}) env.Set(name, card.replicas());
  for (const char* name : {"SLURM_JOB_NODELIST", "SLURM_NODELIST"}) {
    env.Set(name, FoldHostlist(names));
  }
  for (const char* name : {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS"}) {
    env.Set(name, "0");
  }
  env.Set("SLURMD_NODENAME", names[rank]);
  env.Set("SLURM_JOB_NAME", card.name);
  env.Set("SLURM_JOB_PARTITION", card.queue);
  env.Set("SLURM_JOB_USER", card.owner);
  env.Set("SLURM_JOB_UID", getuid());
  env.Set("SLURM_JOB_GID", getgid());
  env.Set("SLURM_SUBMIT_DIR", card.submit_folder);
  env.Set("SLURM_TASKS_PER_NODE", FoldCounts(TasksByNode(card)));
  env.Set("SLURM_CPUS_ON_NODE", CpusOnNode(card));
  env.Set("SLURM_JOB_CPUS_PER_NODE", FoldCounts(Numbers(card.replicas(), CpusOnNode(card))));
  env.Set("ENVIRONMENT", "BATCH");
  env.SetUnlessGiven("SLURM_CLUSTER_NAME", "berth");
  env.SetUnlessGiven("TMPDIR", "/tmp");
  env.SetUnlessGiven("USER", card.owner);
  if (!gpus.empty()) {
    env.Set("SLURM_JOB_GPUS", Joined(gpus, ","));
    env.Set("CUDA_VISIBLE_DEVICES", Joined(gpus, ","));
  }
  AddStated(card, env);
}

std::string ExpandFileName(std::string_view pattern, const Card& card, const Writer& writer) {
  if (pattern.contains('\\')) return Replaced(std::string(pattern), "\\", "");
  std::string name;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const size_t letter = pattern[at] == '%' ? pattern.find_first_not_of("0123456789", at + 1)
                                             : std::string_view::npos;
    std::optional<std::string> filling;
    if (letter != std::string_view::npos) {
      const uint32_t width = ParseCount(pattern.substr(at + 1, letter - at - 1)).value_or(0);
      filling = Filling(pattern[letter], std::min(width, kWidestNumber), card, writer);
    }
    name += filling.value_or(std::string(1, pattern[at]));
    if (filling) at = letter;
  }
  return name;
}

}  // namespace berth::shim
