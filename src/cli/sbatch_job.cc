#include "cli/sbatch_job.h"

#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/quantity.h"
#include "base/text.h"
#include "base/time.h"
#include "cli/sbatch_size.h"
#include "schema/indices.h"
#include "shim/slurm/hostlist.h"

namespace berth::cli {
namespace {

template <typename T>
Result<T> AsResult(shim::Outcome<T> outcome) {
  if (!outcome) return Invalid("{}", Printable(outcome.error()));
  return *std::move(outcome);
}

Result<> ReadSlurmTime(const std::string& value, SbatchJob& job) {
  BERTH_ASSIGN(const int64_t seconds, AsResult(shim::ParseSlurmSeconds(value)));
  if (seconds == 0) return {};
  job.spec.set_time(fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60));
  return {};
}

Result<> ReadPartition(const std::string& value, SbatchJob& job) {
  if (value.contains(',')) return Invalid("a job waits in one queue: choose it with --queue");
  job.spec.set_queue(value);
  return {};
}

// "afterok:1:2,afterany:3". A bare number is afterany.
Result<> ReadDependency(const std::string& value, SbatchJob& job) {
  if (value.contains('?')) return Invalid("a job waits for all its dependencies, not for any one");
  for (const std::string& term : shim::Pieces(value, ",")) {
    if (term == "singleton") {
      job.singleton = true;
      continue;
    }
    shim::Words ids = shim::Pieces(term, ":");
    if (ids.size() == 1 && ParseNumber<uint64_t>(ids[0])) ids.insert(ids.begin(), "afterany");
    const std::string kind = ids.size() > 1 ? ids[0] : "";
    const char* on = kind == "afterok"      ? "success"
                     : kind == "afternotok" ? "failure"
                     : kind == "afterany"   ? "any"
                                            : nullptr;
    if (on == nullptr) {
      return Invalid("\"{}\" is not available: choose afterok, afternotok or afterany, with jobs",
                     Printable(term));
    }
    for (const std::string& id : std::span(ids).subspan(1)) {
      job.spec.add_after(fmt::format("{}:{}", on, id));
    }
  }
  (*job.spec.mutable_env())["SLURM_JOB_DEPENDENCY"] = value;
  return {};
}

// "[B:]NAME[@SECONDS]".
Result<> ReadSignal(const std::string& value, SbatchJob& job) {
  const size_t colon = value.find(':');
  const std::string whom = colon == std::string::npos ? "" : ToUpper(value.substr(0, colon));
  const std::vector<std::string_view> parts = Split(std::string_view(value).substr(colon + 1), '@');
  const std::optional<uint16_t> seconds = parts.size() == 1 ? 60 : ParseNumber<uint16_t>(parts[1]);
  if (!seconds || parts.size() > 2 || whom.find_first_not_of("BR") != std::string::npos) {
    return Invalid("write a signal and its seconds before the limit, as in B:USR1@600");
  }
  job.spec.set_warn_signal(std::string(parts[0]));
  job.spec.set_warn_before(fmt::format("{}s", std::max<int>(*seconds, 1)));
  if (whom.contains('B')) job.spec.mutable_slurm()->set_warn_script(true);
  return {};
}

Result<> ReadExport(const std::string& value, SbatchJob& job) {
  job.inherits_environment = false;
  for (const std::string& entry : shim::Pieces(value, ",")) {
    const size_t equals = entry.find('=');
    const char* own = equals == std::string::npos ? std::getenv(entry.c_str()) : &entry[equals + 1];
    job.inherits_environment |= ToUpper(entry) == "ALL";
    if (own != nullptr) (*job.spec.mutable_env())[entry.substr(0, equals)] = EscapeRawBytes(own);
  }
  return {};
}

Result<> ReadConstraint(const std::string& value, SbatchJob& job) {
  for (const std::string& term : shim::Pieces(value, "&,")) {
    const size_t equals = term.find('=');
    if (term.find_first_of(equals == std::string::npos ? "[]()*" : "|") != std::string::npos) {
      return Invalid(
          "write features or KEY=VALUE, joined by &, or replace it with the flag --gpu-type or "
          "--node-selector");
    }
    if (equals == std::string::npos) {
      job.features.push_back(term);
    } else {
      (*job.spec.mutable_node_selector())[term.substr(0, equals)] = term.substr(equals + 1);
    }
  }
  return {};
}

Result<> ReadExclude(const std::string& value, SbatchJob& job) {
  if (value.starts_with('/') || value.starts_with("./")) return Invalid("name nodes, not a file");
  BERTH_ASSIGN(const shim::Words nodes, AsResult(shim::ExpandHostlist(value)));
  job.spec.mutable_exclude()->Add(nodes.begin(), nodes.end());
  return {};
}

Result<> ReadNice(const std::string& value, SbatchJob& job) {
  const std::optional<int32_t> nice = value.empty() ? 100 : ParseNumber<int32_t>(value);
  if (!nice || *nice == INT32_MIN) return Invalid("\"{}\" is not a number", Printable(value));
  if (*nice != 0) job.spec.set_priority(-*nice);
  return {};
}

Result<> ReadOpenMode(const std::string& value, SbatchJob& job) {
  if (value != "append" && value != "truncate") return Invalid("choose append or truncate");
  job.spec.mutable_slurm()->set_append(value == "append");
  return {};
}

Result<> ReadDistribution(const std::string& value, SbatchJob& job) {
  BERTH_TRY(AsResult(shim::ParseIsCyclic(value)));
  (*job.spec.mutable_env())["SLURM_DISTRIBUTION"] = value;
  return {};
}

Result<> Only(bool available, std::string_view otherwise) {
  return available ? Result<>() : Invalid("{}", otherwise);
}

// Those that are not listed here concern the job's size.
struct SbatchRule {
  std::string_view option;
  // The field of the job that it sets, and the flags that replace it.
  std::string_view field;
  std::array<const char*, 2> flags;
  Result<> (*read)(const std::string& value, SbatchJob& job);
};

// Makes a reader of a function that cannot fail.
template <auto Set>
Result<> Sets(const std::string& value, SbatchJob& job) {
  Set(value, job.spec);
  return {};
}

void SetJobName(const std::string& value, v1::JobSpec& spec) { spec.set_name(value); }
void SetArray(const std::string& value, v1::JobSpec& spec) { spec.set_array(value); }
void SetFolder(const std::string& value, v1::JobSpec& spec) { spec.set_workdir(value); }
void SetOutput(const std::string& value, v1::JobSpec& spec) {
  spec.mutable_slurm()->set_output(value);
}
void SetError(const std::string& value, v1::JobSpec& spec) {
  spec.mutable_slurm()->set_error(value);
}
void SetGpuBinding(const std::string& value, v1::JobSpec& spec) {
  (*spec.mutable_env())["SLURM_GPU_BIND"] = value;
}
void SetExclusive(const std::string& /*value*/, v1::JobSpec& spec) { spec.set_exclusive(true); }

constexpr auto kSbatchRules = std::to_array<SbatchRule>({
    {"job-name", "name", {"name"}, Sets<SetJobName>},
    {"time", "time", {"time"}, ReadSlurmTime},
    {"partition", "queue", {"queue"}, ReadPartition},
    {"array", "array", {"array"}, Sets<SetArray>},
    {"dependency", "after", {"after"}, ReadDependency},
    {"signal", "warn", {}, ReadSignal},
    {"export", "env", {}, ReadExport},
    {"chdir", "workdir", {"workdir"}, Sets<SetFolder>},
    {"output", "slurm.output", {}, Sets<SetOutput>},
    {"error", "slurm.error", {}, Sets<SetError>},
    {"open-mode", "slurm.append", {}, ReadOpenMode},
    {"exclusive", "exclusive", {"exclusive"}, Sets<SetExclusive>},
    {"constraint", "nodeSelector", {"gpu-type", "node-selector"}, ReadConstraint},
    {"exclude", "exclude", {"exclude"}, ReadExclude},
    {"nice", "priority", {"priority"}, ReadNice},
    {"distribution", "", {}, ReadDistribution},
    {"gpu-bind", "", {}, Sets<SetGpuBinding>},
    {"nodelist",
     "",
     {"node-selector", "pool"},
     [](const std::string&, SbatchJob&) {
       return Only(false, "nodes are chosen by label: replace it with the flag --node-selector");
     }},
    {"tmp",
     "",
     {"resources"},
     [](const std::string& value, SbatchJob&) {
       return Only(value == "0", "replace it with the flag --resources ephemeral-storage=AMOUNT");
     }},
    {"begin",
     "",
     {},
     [](const std::string& value, SbatchJob&) {
       return Only(value == "now", "a job cannot wait for a time: submit it then");
     }},
    {"input",
     "",
     {},
     [](const std::string& value, SbatchJob&) {
       return Only(value == "/dev/null", "redirect it in the script, with exec <FILE");
     }},
    {"kill-on-invalid-dep",
     "",
     {},
     [](const std::string& value, SbatchJob&) {
       return Only(value == "yes", "a job whose dependency can no longer be met is cancelled");
     }},
});

// The fields that the job's size goes into, and the options that can state each.
constexpr auto kSizeOptions = std::to_array<std::array<std::string_view, 2>>({
    {"replicas", "nodes ntasks"},
    {"gpu", "gres gpus-per-node gpus gpus-per-task"},
    {"cpu", "cpus-per-task cpus-per-gpu mincpus"},
    {"memory", "mem mem-per-cpu mem-per-gpu"},
    {"slurm.tasks", "ntasks ntasks-per-node"},
    {"slurm.cpusPerTask", "cpus-per-task"},
});

std::string_view AlternativeTo(std::string_view option) {
  if (option.contains("container")) return ": replace it with the flag --image";
  if (option == "wait") return ": leave it out, and use `berth run`";
  if (option == "hold") return ": leave it out, and use `berth hold`";
  if (option == "test-only") return ": leave it out, and give the flag --dry-run";
  return ": leave it out";
}

Result<> JudgeDirectives(const SbatchScript& script, bool has_image, SbatchJob& job) {
  for (const Directive& directive : script.directives) {
    if (has_image && directive.name == "container-image") continue;
    const bool is_replaced = has_image && directive.name.contains("container");
    if (directive.fate == shim::Fate::kRefused && !is_replaced) {
      return Invalid("{}Berth cannot honour this{}", script.Where(directive),
                     AlternativeTo(directive.name));
    }
    if (directive.fate == shim::Fate::kRemarked || is_replaced) {
      job.warnings.push_back(script.Where(directive) + "this has no effect under Berth");
    }
    if (directive.name.ends_with("requeue")) {
      job.spec.mutable_slurm()->set_requeue(directive.name == "requeue");
    }
    if (directive.name == "account" || directive.name == "qos") {
      (*job.spec.mutable_env())["SLURM_JOB_" + ToUpper(directive.name)] =
          EscapeRawBytes(directive.value);
    }
  }
  return {};
}

void AddArrayVariables(v1::JobSpec& spec) {
  const Result<schema::ArrayShape> shape = schema::ParseArray(spec.array());
  if (!shape) return;
  const schema::Indices& runs = shape->indices;
  const uint32_t count = schema::CountOf(runs);
  const uint32_t last = runs[runs.size() - 1];
  const bool steps = count > 1 && spec.array().contains(':') && !spec.array().contains(',');
  auto& env = *spec.mutable_env();
  env["SLURM_ARRAY_TASK_COUNT"] = std::to_string(count);
  env["SLURM_ARRAY_TASK_MIN"] = std::to_string(runs[0]);
  env["SLURM_ARRAY_TASK_MAX"] = std::to_string(last);
  env["SLURM_ARRAY_TASK_STEP"] = std::to_string(steps ? (last - runs[0]) / (count - 1) : 1);
}

}  // namespace

Result<SbatchJob> SbatchJob::From(const SbatchScript& script, const Invocation& invocation,
                                  uint32_t least_nodes) {
  SbatchJob job{.warnings = script.warnings};
  job.spec.mutable_slurm()->set_script(EscapeRawBytes(script.text));
  BERTH_TRY(JudgeDirectives(script, invocation.Has("image"), job));
  if (invocation.Has("image")) {
    (*job.spec.mutable_env())[shim::kImageVariable] = EscapeRawBytes(invocation.Get("image"));
  }
  for (const SbatchRule& rule : kSbatchRules) {
    const Directive* directive = script.Last(rule.option);
    const auto is_given = [&](const char* flag) { return flag != nullptr && invocation.Has(flag); };
    if (directive == nullptr || std::ranges::any_of(rule.flags, is_given)) continue;
    if (const Result<> read = rule.read(EscapeRawBytes(directive->value), job); !read) {
      return Invalid("{}{}", script.Where(*directive), read.error().message);
    }
  }
  BERTH_TRY(ReadSbatchSize(script, invocation, least_nodes, job));
  return job;
}

void SbatchJob::Reconcile(const SbatchScript& script) {
  auto& env = *spec.mutable_env();
  if (utsname system{}; uname(&system) == 0) {
    env.insert({"SLURM_SUBMIT_HOST", EscapeRawBytes(system.nodename)});
  }
  if (script.Last("mem") != nullptr) {
    env.insert({"SLURM_MEM_PER_NODE", std::to_string(ParseBytes(spec.memory()).value_or(0) >> 20)});
  }
  if (spec.has_array()) AddArrayVariables(spec);
  const Duration limit = ParseDuration(spec.time()).value_or(Duration::max());
  const Directive* signal = script.Last("signal");
  if (signal != nullptr && ParseDuration(spec.warn_before()).value_or(Duration::zero()) >= limit) {
    spec.clear_warn_before();
    warnings.push_back(script.Where(*signal) +
                       "the time limit is too short for that, so it comes at most 1m ahead");
  }
  const Directive* exclusive = script.Last("exclusive");
  if (exclusive != nullptr && !spec.has_gpus()) {
    warnings.push_back(script.Where(*exclusive) + "this gives CPUs; for GPUs too, add --gpus");
  }
}

std::optional<std::string> FindDirectiveFor(const SbatchScript& script, std::string_view field) {
  std::vector<std::string_view> options;
  for (const SbatchRule& rule : kSbatchRules) {
    if (!rule.field.empty() && field.starts_with(rule.field)) options.push_back(rule.option);
  }
  for (const auto& [prefix, names] : kSizeOptions) {
    if (field.starts_with(prefix)) options = Split(names, ' ');
  }
  for (const std::string_view option : options) {
    if (const Directive* directive = script.Last(option)) return script.Where(*directive);
  }
  return std::nullopt;
}

}  // namespace berth::cli
