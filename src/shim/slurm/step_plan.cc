#include "shim/slurm/step_plan.h"

#include <algorithm>
#include <numeric>

#include "shim/slurm/hostlist.h"
#include "shim/slurm/naming.h"
#include "shim/slurm/options.h"

namespace berth::shim {
namespace {

constexpr uint32_t kMostStepTasks = 1'000'000;
constexpr const char* kSrunHelp =
    "usage: srun [OPTIONS] COMMAND...\nBerth's srun starts tasks on this job's replicas. It takes "
    "Slurm's options, and says so if it cannot honour one.\n";

// Each variable, and the option that it stands for.
constexpr std::string_view kOptionVariables =
    "SRUN_CPUS_PER_TASK cpus-per-task SLURM_DISTRIBUTION distribution SLURM_GPU_BIND gpu-bind "
    "SLURM_EXPORT_ENV export SRUN_EXPORT_ENV export SLURM_MPI_TYPE mpi SLURM_WAIT wait "
    "SLURM_KILL_BAD_EXIT kill-on-bad-exit SLURM_LABELIO label SLURM_UNBUFFEREDIO unbuffered "
    "SLURM_OVERLAP overlap SLURM_EXACT exact SLURM_EXCLUSIVE exclusive";

uint32_t DivideUp(uint32_t total, uint32_t parts) { return (total + parts - 1) / parts; }

// The first problem stands, so that each step need not be checked.
class Planner {
 public:
  Planner(std::vector<Option> options, const SrunSetting& setting)
      : options_(std::move(options)), setting_(setting), card_(setting.card) {}

  Outcome<StepPlan> Plan(std::span<const std::string> command) {
    if (Has("help") || Has("usage")) return StepPlan{.answer = kSrunHelp};
    if (Has("version")) return StepPlan{.answer = "slurm 22.05.0 (Berth)\n"};
    if (command.empty()) return Failure("there is no command to run");
    plan_.command.assign(command.begin(), command.end());
    Judge();
    ReadNodes();
    if (problem_.empty()) ReadSize();
    if (problem_.empty()) ReadShares();
    ReadGpuBinding();
    ReadConduct();
    RemarkOnHostnames();
    if (!problem_.empty()) return Failure(problem_);
    return std::move(plan_);
  }

 private:
  // The last that was given, or else its variable.
  std::optional<std::string_view> Find(std::string_view name) const {
    std::optional<std::string_view> value;
    for (size_t i = 0; i < variables_.size(); i += 2) {
      const auto set = variables_[i + 1] == name ? setting_.env.Find(variables_[i]) : std::nullopt;
      if (set) value = set;
    }
    for (const Option& option : options_) {
      if (option.name == name) value = option.value;
    }
    return value;
  }

  bool Has(std::string_view name) const { return Find(name).has_value(); }
  bool IsOn(std::string_view name) const { return Find(name).value_or("0") != "0"; }

  void Fail(std::initializer_list<std::string_view> parts) {
    if (problem_.empty()) problem_ = Cat(parts);
  }

  template <typename T>
  T Read(std::string_view name, Outcome<T> (*parse)(std::string_view)) {
    const auto text = Find(name);
    Outcome<T> value = text ? parse(*text) : T();
    if (!value) Fail({"--", name, ": ", value.error()});
    return value ? *std::move(value) : T();
  }

  uint32_t Inherited(std::string_view variable) const {
    return std::min(ParseCount(setting_.env.Find(variable).value_or("")).value_or(0),
                    kMostStepTasks);
  }

  void Remark(std::string_view name) {
    plan_.remarks.push_back(Cat({"--", name, " has no effect under Berth"}));
  }

  void Judge() {
    for (const Option& option : options_) {
      if (option.fate == Fate::kRemarked) Remark(option.name);
      if (option.fate != Fate::kRefused) continue;
      if (!option.name.contains("container")) {
        Fail({"--", option.name, " is not available under Berth"});
      } else if (!setting_.env.Find(kImageVariable)) {
        Fail({"--", option.name, ": tasks run in the job's own image: submit it with --image"});
      } else if (option.name != "container-workdir") {
        Remark(option.name);
      }
    }
    const std::string_view binding = Find("cpu-bind").value_or("no");
    if (!binding.ends_with("none") && !binding.ends_with("no")) Remark("cpu-bind");
    const std::string own = Decimal(card_.job);
    if (Find("jobid").value_or(own) != own) Fail({"--jobid: steps run only in this job, ", own});
  }

  Numbers Ranks(std::string_view option, bool must_exist) {
    std::string list(Find(option).value_or(""));
    if (list.contains('/')) list = setting_.read_file(list);
    const Outcome<Words> names = ExpandHostlist(list);
    if (!names) Fail({"--", option, ": ", names.error()});
    Numbers ranks;
    for (const std::string& name : names.value_or(Words())) {
      const auto rank = FindNode(card_, setting_.names, setting_.hostnames, name, setting_.rank);
      if (rank && std::ranges::count(ranks, *rank) == 0) ranks.push_back(*rank);
      if (rank || !must_exist) continue;
      Fail({"--", option, ": ", Quoted(name), " is none of the job's nodes, ",
            FoldHostlist(setting_.names)});
    }
    if (must_exist && Has(option) && ranks.empty()) Fail({"--", option, " names no node"});
    return ranks;
  }

  void ReadNodes() {
    Wish& wish = plan_.wish;
    wish.required = Ranks("nodelist", true);
    wish.excluded = Ranks("exclude", false);
    for (const uint32_t rank : wish.required) {
      if (std::ranges::count(wish.excluded, rank) == 0) continue;
      Fail({setting_.names[rank], " is both required and excluded"});
    }
    first_ = ParseCount(Find("relative").value_or("0")).value_or(UINT32_MAX);
    if (first_ >= card_.replicas() || (Has("relative") && (Has("nodelist") || Has("exclude")))) {
      Fail({"--relative takes the place of one of the job's nodes, and neither -w nor -x"});
    }
  }

  // Where the step does not state its nodes.
  uint32_t DefaultNodes(uint32_t tasks, uint32_t available) const {
    const uint32_t required = plan_.wish.required.size();
    if (tasks != 0 && plan_.tasks_per_node != 0) {
      return std::max(required, DivideUp(tasks, plan_.tasks_per_node));
    }
    return required != 0 ? required : available;
  }

  // Where it does not state its tasks.
  uint32_t DefaultTasks(uint32_t nodes) const {
    const uint32_t all = Inherited("SLURM_NTASKS");
    uint64_t each = plan_.tasks_per_node;
    if (each == 0 && (all == 0 || nodes < card_.replicas())) {
      each = Inherited("SLURM_NTASKS_PER_NODE");
      if (each == 0 && !Has("nodes")) each = DivideUp(all, card_.replicas());
    }
    if (each == 0) return all != 0 ? all : nodes;
    return std::min<uint64_t>(each * nodes, kMostStepTasks + 1);
  }

  void ReadSize() {
    Wish& wish = plan_.wish;
    const uint32_t available = card_.replicas() - first_ - wish.excluded.size();
    const uint32_t tasks = Read("ntasks", ParsePositive);
    plan_.tasks_per_node = Read("ntasks-per-node", ParsePositive);
    wish.nodes = Has("nodes") ? Read("nodes", ParseNodeCount) : DefaultNodes(tasks, available);
    if (wish.nodes == 0 || wish.nodes > available) {
      return Fail({"it needs ", Decimal(std::max(wish.nodes, 1U)), " nodes, and the job has ",
                   Decimal(available), " to give"});
    }
    wish.tasks = tasks != 0 ? tasks : DefaultTasks(wish.nodes);
    if (wish.tasks > kMostStepTasks) Fail({"a step has at most 1,000,000 tasks"});
    if (wish.tasks < wish.nodes && Has("nodes")) {
      plan_.remarks.push_back(Cat({"there are tasks for only ", Decimal(wish.tasks), " nodes"}));
    }
    wish.nodes = std::min(wish.nodes, wish.tasks);
    if (plan_.tasks_per_node != 0 && DivideUp(wish.tasks, wish.nodes) > plan_.tasks_per_node) {
      Fail({"--ntasks-per-node leaves no room for ", Decimal(wish.tasks), " tasks"});
    }
    // As in Slurm, a longer list is a choice.
    if (wish.required.size() > wish.nodes) {
      wish.excluded.clear();
      for (uint32_t rank = 0; rank < card_.replicas(); ++rank) {
        if (std::ranges::count(wish.required, rank) == 0) wish.excluded.push_back(rank);
      }
      wish.required.clear();
    }
    for (uint32_t i = 0; i < wish.nodes && Has("relative"); ++i) {
      wish.required.push_back(first_ + i);
    }
  }

  void ReadShares() {
    Wish& wish = plan_.wish;
    wish.numbered = true;
    plan_.cpus_per_task = Read("cpus-per-task", ParsePositive);
    wish.cpus_per_task = plan_.cpus_per_task != 0 ? plan_.cpus_per_task
                                                  : std::max(Inherited("SLURM_CPUS_PER_TASK"), 1U);
    const uint32_t most_tasks = DivideUp(wish.tasks, wish.nodes);
    wish.gpus_per_task = Read("gpus-per-task", ParseGpuCount).count;
    wish.gpus_per_node =
        std::max({Read("gres", ParseGres).count, Read("gpus-per-node", ParseGpuCount).count,
                  DivideUp(Read("gpus", ParseGpuCount).count, wish.nodes)});
    const bool states_gpus =
        Has("gpus-per-task") || Has("gres") || Has("gpus-per-node") || Has("gpus");
    const uint64_t wanted =
        std::max<uint64_t>(uint64_t{wish.gpus_per_task} * most_tasks, wish.gpus_per_node);
    if (wanted > card_.gpus) {
      Fail({"it needs ", Decimal(wanted), " GPUs on a node, and each has ", Decimal(card_.gpus)});
    }
    plan_.no_gpus = states_gpus && wanted == 0;
    if (!states_gpus) wish.gpus_per_task = Inherited("SLURM_GPUS_PER_TASK");

    const Numbers usual = TasksByNode(card_);
    const bool is_part = wish.tasks < std::accumulate(usual.begin(), usual.end(), 0U) &&
                         Has("ntasks") && !Has("nodelist") && !Has("relative") &&
                         !Has("ntasks-per-node") && (wish.nodes == 1 || wish.nodes < usual.size());
    wish.exact =
        !IsOn("overlap") && !Has("overcommit") && (IsOn("exact") || IsOn("exclusive") || is_part);
  }

  void ReadGpuBinding() {
    plan_.gpus_each = plan_.wish.gpus_per_task;
    const uint32_t sharing = Has("ntasks-per-gpu") ? Read("ntasks-per-gpu", ParsePositive)
                                                   : Inherited("SLURM_NTASKS_PER_GPU");
    std::string binding(
        Find("gpu-bind").value_or(sharing != 0 ? "single:" + Decimal(sharing) : ""));
    if (binding.starts_with("verbose")) binding.erase(0, 8);
    if (binding.empty() || binding == "closest") return;
    const Words parts = Pieces(binding, ":,");
    Numbers numbers;
    for (size_t i = 1; i < parts.size(); ++i) {
      const auto number = ParseCount(parts[i]);
      if (number && *number <= kMostStepTasks) numbers.push_back(*number);
    }
    const bool complete = !numbers.empty() && numbers.size() + 1 == parts.size();
    if (binding == "none") {
      plan_.gpus_each = 0;
    } else if (complete && parts[0] == "map_gpu") {
      plan_.gpu_map = numbers;
    } else if (complete && parts[0] == "per_task" && numbers[0] > 0) {
      plan_.gpus_each = numbers[0];
    } else if (complete && parts[0] == "single" && numbers[0] > 0) {
      plan_.gpus_each = 1;
      plan_.tasks_each = numbers[0];
    } else {
      Fail({"--gpu-bind: choose none, closest, single:N, per_task:N or map_gpu:LIST"});
    }
  }

  int64_t Seconds(std::string_view name, std::string_view unstated) {
    const std::string_view text = Find(name).value_or("0");
    const auto seconds = ParseCount(text.empty() ? unstated : text);
    if (!seconds) Fail({"--", name, ": ", Quoted(text), " is not a number of seconds"});
    return seconds.value_or(0);
  }

  void ReadConduct() {
    plan_.folder = Find(Has("container-workdir") ? "container-workdir" : "chdir").value_or("");
    plan_.exports = Find("export").value_or("ALL");
    plan_.input = Find("input").value_or("all");
    plan_.output = Find("output").value_or("all");
    plan_.error = Find("error").value_or("");
    plan_.append = Has("open-mode") ? Find("open-mode")->starts_with('a') : card_.append;
    plan_.cyclic = Read("distribution", ParseIsCyclic);
    plan_.preserve_env = Has("preserve-env");
    plan_.label = IsOn("label");
    plan_.unbuffered = IsOn("unbuffered");
    plan_.quiet = Has("quiet");
    plan_.kill_on_bad_exit = IsOn("kill-on-bad-exit");
    plan_.time_seconds = Read("time", ParseSlurmSeconds);
    plan_.wait_seconds = Seconds("wait", "");
    plan_.queue_seconds = Seconds("immediate", "1");
    const std::string_view mpi = Find("mpi").value_or("pmi2");
    plan_.pmi = mpi != "none";
    if (mpi.starts_with("pmix")) {
      plan_.remarks.emplace_back("--mpi: Berth serves PMI-1, not PMIx; start Open MPI with mpirun");
    } else if (mpi != "none" && mpi != "pmi2" && mpi != "openmpi") {
      Fail({"--mpi: ", Quoted(mpi), " is not available: choose none or pmi2, or use mpirun"});
    }
  }

  // A hostfile made of them would put all of a machine's tasks on one replica, and on its GPUs.
  void RemarkOnHostnames() {
    if (!("/" + plan_.command[0]).ends_with("/hostname") || plan_.wish.nodes < 2) return;
    const Words& all = setting_.hostnames;
    const auto is_shared = [&all](const auto& name) { return std::ranges::count(all, name) > 1; };
    if (std::ranges::none_of(all, is_shared)) return;
    plan_.remarks.emplace_back(
        "some nodes share a machine and its hostname: list them with `scontrol show hostnames`");
  }

  const std::vector<Option> options_;
  const SrunSetting& setting_;
  const Card& card_;
  const Words variables_ = Pieces(kOptionVariables, " ");
  StepPlan plan_;
  uint32_t first_ = 0;
  std::string problem_;
};

}  // namespace

Numbers StepPlan::GpusOn(const Seat& seat, uint32_t gpus) const {
  if (no_gpus || !seat.gpus.empty()) return seat.gpus;
  Numbers all(gpus);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Numbers StepPlan::GpusOf(uint32_t local, const Numbers& all) const {
  if (all.empty()) return {};
  if (!gpu_map.empty()) return {all[gpu_map[local % gpu_map.size()] % all.size()]};
  if (gpus_each == 0 || gpus_each >= all.size()) return all;
  Numbers own;
  for (uint64_t i = 0; i < gpus_each; ++i) {
    own.push_back(all[(uint64_t{local / tasks_each} * gpus_each + i) % all.size()]);
  }
  return own;
}

Outcome<StepPlan> PlanStep(std::span<const std::string> words, const SrunSetting& setting) {
  Outcome<std::vector<Option>> options = TakeOptions(Program::kSrun, words);
  if (!options) return Failure(options.error());
  return Planner(*std::move(options), setting).Plan(words);
}

}  // namespace berth::shim
