#include "schema/job_rules.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/check.h"
#include "base/quantity.h"
#include "base/text.h"
#include "schema/image_name.h"
#include "schema/names.h"
#include "schema/role_mounts.h"
#include "schema/slurm_rules.h"

namespace berth::schema {
namespace {

using google::protobuf::FieldDescriptor;
using Words = google::protobuf::RepeatedPtrField<std::string>;

constexpr uint64_t kMostReplicas = 100'000;
constexpr int kMostRoles = 64;
constexpr int64_t kMostGpus = 1024;
constexpr size_t kLongestJobName = 128;
// Leaves room in a host name for the job, the attempt and the rank.
constexpr size_t kLongestRoleName = 32;
// Linux refuses to run a program with a longer argument or variable.
constexpr size_t kLongestArgument = 128 * 1024 - 1;
// JobSpec and Role number the fields that they share alike, from here up.
constexpr int kFirstRoleField = 101;

Result<> CheckArgument(std::string_view text, size_t added_bytes = 0) {
  if (text.contains('\0')) return Invalid("this has a NUL byte, which no process can be given");
  if (text.size() + added_bytes > kLongestArgument &&
      RestoreRawBytes(text).size() + added_bytes > kLongestArgument) {
    return Invalid("this is over 128Ki, which no process can be given: pass it in a file");
  }
  return {};
}

Result<> CheckArguments(const Words& words) {
  for (int i = 0; i < words.size(); ++i) {
    if (auto checked = CheckArgument(words[i]); !checked) {
      return InField(fmt::format("[{}]", i), std::move(checked));
    }
  }
  return {};
}

Result<> CheckVariable(std::string_view name, std::string_view value) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-';
  };
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ||
      !std::ranges::all_of(name, allowed)) {
    return Invalid("\"{}\" cannot name a variable: use letters, digits and _, with no digit first",
                   Printable(name));
  }
  return CheckArgument(value, name.size() + 1);
}

Result<> CheckProgram(const v1::Role& role) {
  if (role.command().empty() && !role.has_image()) {
    return InField<void>("command", Invalid("there is nothing to run: give a command or an image"));
  }
  if (role.command().empty() && role.mpi()) {
    return InField<void>("mpi", Invalid("this replaces the image's entrypoint: give a command"));
  }
  if (!role.command().empty() && role.command(0).empty()) {
    return InField<void>("command", Invalid("the program's name is empty"));
  }
  if (role.has_image()) BERTH_TRY(InField("image", ParseImageName(role.image())));
  BERTH_TRY(InField("command", CheckArguments(role.command())));
  BERTH_TRY(InField("args", CheckArguments(role.args())));
  for (const auto& [name, value] : Sorted(role.env())) {
    BERTH_TRY(InField("env", InField(name, CheckVariable(name, value))));
  }
  for (const auto& [name, reference] : Sorted(role.secret_env())) {
    BERTH_TRY(InField("secretEnv", InField(name, CheckVariable(name, reference))));
  }
  if (role.port() > UINT16_MAX) return InField<void>("port", Invalid("a port is at most 65535"));
  if (role.has_workdir() && role.workdir().empty()) {
    return InField<void>("workdir", Invalid("this is empty: name a folder, or leave it out"));
  }
  if (role.workdir() == "~" || role.workdir().starts_with("~/")) {
    return InField<void>("workdir", Invalid("only a shell expands ~: write the folder in full"));
  }
  return InField("workdir", CheckArgument(role.workdir()));
}

Result<> CheckTopology(const v1::Topology& topology) {
  if (topology.has_required()) BERTH_TRY(InField("required", CheckLabelKey(topology.required())));
  if (topology.has_preferred()) return InField("preferred", CheckLabelKey(topology.preferred()));
  return {};
}

Result<> CheckToleration(const v1::Toleration& toleration) {
  if (toleration.has_operator_()) {
    BERTH_TRY(InField("operator", CheckChoice(toleration.operator_(), {"Equal", "Exists"})));
  }
  if (!toleration.effect().empty()) {
    BERTH_TRY(InField("effect", CheckChoice(toleration.effect(),
                                            {"NoSchedule", "PreferNoSchedule", "NoExecute"})));
  }
  const bool exists = toleration.operator_() == "Exists";
  if (!toleration.value().empty()) {
    BERTH_TRY(InField("value", exists ? Invalid("Exists matches every value: leave this out")
                                      : CheckName(toleration.value())));
  }
  if (!toleration.key().empty()) return InField("key", CheckLabelKey(toleration.key()));
  if (!exists) return Invalid("give a key, or the operator Exists to tolerate every taint");
  return {};
}

Result<> CheckPlacement(const v1::Role& role) {
  BERTH_TRY(InField("topology", CheckTopology(role.topology())));
  BERTH_TRY(InField("nodeSelector", CheckLabels(role.node_selector())));
  for (int i = 0; i < role.tolerations_size(); ++i) {
    BERTH_TRY(InField(fmt::format("tolerations[{}]", i), CheckToleration(role.tolerations(i))));
  }
  return {};
}

Result<int64_t> ParseGpus(std::string_view text) {
  if (text.contains(':')) {
    return Invalid("\"{}\" is not a number: give the type apart, as gpuType or --gpu-type",
                   Printable(text));
  }
  BERTH_ASSIGN(const int64_t milli, ParseMilli(text));
  if (milli > kMilli && milli % kMilli != 0) {
    return Invalid("\"{}\" is neither whole GPUs nor a part of one: write {} or {}", text,
                   milli / kMilli, milli / kMilli + 1);
  }
  if (milli > kMostGpus * kMilli) {
    return Invalid("this is for each replica, so at most {}: add replicas for more", kMostGpus);
  }
  return milli;
}

// Leaves the types in lower case, and each only once.
Result<> CheckGpuTypes(Words& types, int64_t gpu_milli) {
  if (types.empty()) return {};
  if (gpu_milli == 0) return Invalid("the replica asks for no GPU: also give gpus");
  Words clean;
  std::set<std::string> seen;
  for (const std::string& type : types) {
    std::string lower = ToLower(Trim(type));
    if (lower.empty() || lower.contains(',') || Printable(lower) != lower) {
      return Invalid("\"{}\" is not a GPU type: write one like h100", Printable(type));
    }
    if (seen.insert(lower).second) clean.Add(std::move(lower));
  }
  types = std::move(clean);
  return {};
}

Result<int64_t> ParseMemory(std::string_view text) {
  BERTH_ASSIGN(const int64_t bytes, ParseBytes(text));
  if (bytes == 0) return Invalid("nothing runs in no memory: give an amount, or leave it out");
  return bytes;
}

Result<int64_t> ParseLimit(const std::string& name, std::string_view text,
                           const RoleAmounts& amounts) {
  if (IsGpuResource(name)) return Invalid("GPUs have no limit apart from the request: use gpus");
  BERTH_TRY(CheckLabelKey(name));
  BERTH_ASSIGN(const int64_t limit, ParseAmount(name, text));
  const auto request = amounts.requests.find(name);
  if (request == amounts.requests.end() && name != kCpu && name != kMemory) {
    return Invalid("only cpu, memory and what is under resources can have a limit");
  }
  if (request != amounts.requests.end() && limit < request->second) {
    return Invalid("{} is below the request of {}: raise it, or ask for less", Trim(text),
                   FormatAmount(name, request->second));
  }
  if (limit == 0) return Invalid("a limit of 0 allows nothing: raise it, or leave it out");
  return limit;
}

Result<RoleAmounts> ParseAmounts(const v1::Role& role) {
  RoleAmounts amounts;
  BERTH_ASSIGN(amounts.requests, InField("resources", ParseResources(role.resources())));
  if (role.has_gpus()) {
    BERTH_ASSIGN(amounts.gpu_milli, InField("gpus", ParseGpus(role.gpus())));
  }
  if (role.has_cpu()) {
    BERTH_ASSIGN(amounts.requests[std::string(kCpu)], InField(kCpu, ParseMilli(role.cpu())));
  }
  if (role.has_memory()) {
    BERTH_ASSIGN(const int64_t bytes, InField(kMemory, ParseMemory(role.memory())));
    amounts.requests.emplace(kMemory, bytes);
    amounts.limits.emplace(kMemory, bytes);
  }
  for (const auto& [key, text] : Sorted(role.limits())) {
    const std::string name(key);
    BERTH_ASSIGN(amounts.limits[name],
                 InField("limits", InField(name, ParseLimit(name, text, amounts))));
  }
  if (role.has_shm()) {
    BERTH_ASSIGN(amounts.shm_bytes, InField("shm", ParseMemory(role.shm())));
    const auto limit = amounts.limits.find(std::string(kMemory));
    if (limit != amounts.limits.end() && amounts.shm_bytes > limit->second) {
      return InField<RoleAmounts>(
          "shm", Invalid("it counts as memory, which is limited to {}: raise that, or ask for less",
                         FormatBytes(limit->second)));
    }
  }
  return amounts;
}

// What the roles checked so far have taken.
struct Taken {
  std::set<std::string_view> names;
  uint64_t replicas = 0;
};

Result<> CheckRoleName(const std::string& name, Taken& taken) {
  if (name.empty()) return Invalid("each of several roles needs a name");
  BERTH_TRY(CheckDnsLabel(name, kLongestRoleName));
  if (!taken.names.insert(name).second)
    return Invalid("another role is named {}: rename one", name);
  return {};
}

Result<RoleAmounts> CheckRole(v1::Role& role, Taken& taken) {
  BERTH_TRY(InField("name", CheckRoleName(role.name(), taken)));
  if (!role.has_replicas()) role.set_replicas(1);
  taken.replicas += role.replicas();
  if (role.replicas() == 0 || taken.replicas > kMostReplicas) {
    return InField<RoleAmounts>(
        "replicas", Invalid("a role has at least 1 replica, and a job at most {}", kMostReplicas));
  }
  BERTH_ASSIGN(RoleAmounts amounts, ParseAmounts(role));
  BERTH_TRY(InField("gpuType", CheckGpuTypes(*role.mutable_gpu_type(), amounts.gpu_milli)));
  BERTH_TRY(CheckProgram(role));
  BERTH_TRY(CheckPlacement(role));
  BERTH_TRY(CheckMounts(role));
  return amounts;
}

// Leaves every role under `roles`.
Result<> GatherRoles(v1::JobSpec& spec) {
  std::vector<const FieldDescriptor*> fields;
  v1::JobSpec::GetReflection()->ListFields(spec, &fields);
  std::erase_if(fields, [](const auto* field) { return field->number() < kFirstRoleField; });
  if (spec.roles().empty()) {
    v1::JobSpec lifted;
    v1::JobSpec::GetReflection()->SwapFields(&spec, &lifted, fields);
    BERTH_CHECK(spec.add_roles()->ParseFromString(lifted.SerializeAsString()));
  } else if (!fields.empty()) {
    return InField<void>(fields[0]->json_name(),
                         Invalid("a job with roles cannot have this at its top level: give it in "
                                 "each role that needs it"));
  }
  if (spec.roles_size() > kMostRoles) {
    return InField<void>("roles", Invalid("a job has at most {} roles", kMostRoles));
  }
  if (spec.roles_size() == 1 && !spec.roles(0).has_name()) spec.mutable_roles(0)->set_name("main");
  return {};
}

// The program's name, or the image's.
std::string DefaultName(const v1::Role& role) {
  const Words& command = role.command();
  std::string_view name = command.empty() ? role.image() : command[0];
  if (command.size() >= 3 && command[0] == "/bin/sh" && command[1] == "-c") {
    name = Trim(command[2]);
    name = name.substr(0, name.find_first_of(" \t\n;&|<>"));
  }
  name.remove_prefix(name.rfind('/') + 1);
  if (command.empty()) name = name.substr(0, name.find_first_of(":@"));
  const bool usable = !name.empty() && name.size() <= kLongestJobName && !name.contains('=') &&
                      Printable(name) == name;
  return usable ? std::string(name) : "job";
}

Result<> CheckJobName(std::string_view name) {
  if (Trim(name).empty()) return Invalid("this is empty: give a name, or leave it out");
  if (name.size() > kLongestJobName) return Invalid("this is over {} bytes long", kLongestJobName);
  if (Printable(name) != name) return Invalid("\"{}\" has a control character", Printable(name));
  return {};
}

Result<> CheckNodeNames(const Words& names) {
  for (const std::string& name : names) {
    if (!name.empty() && Printable(name) == name && name.find_first_of("[]* ") == std::string::npos)
      continue;
    return Invalid("\"{}\" is not a node: name them one by one, as `berth nodes` does",
                   Printable(name));
  }
  return {};
}

}  // namespace

Result<> CheckUploadId(std::string_view id) {
  if (id.size() == 64 && id.find_first_not_of("0123456789abcdef") == std::string_view::npos)
    return {};
  return Invalid("an upload's id is the SHA-256 of its archive, in lower-case hex");
}

Result<Duration> ParseTimeLimit(std::string_view text) {
  BERTH_ASSIGN(const Duration limit, ParseDuration(text));
  if (limit <= Duration::zero()) {
    return Invalid("a time limit of 0 allows nothing: give a longer one, or leave it out");
  }
  return limit;
}

Result<CheckedJob> CheckJob(const v1::JobSpec& spec) {
  CheckedJob job{.spec = spec};
  if (spec.has_version()) BERTH_TRY(InField("version", CheckVersion(spec.version())));
  if (spec.has_name()) BERTH_TRY(InField("name", CheckJobName(spec.name())));
  if (spec.has_queue()) BERTH_TRY(InField("queue", CheckName(spec.queue())));
  if (spec.has_pool()) BERTH_TRY(InField("pool", CheckName(spec.pool())));
  if (spec.has_time()) {
    BERTH_ASSIGN(job.time_limit, InField("time", ParseTimeLimit(spec.time())));
  }
  BERTH_TRY(InField("topology", CheckTopology(spec.topology())));
  BERTH_TRY(InField("exclude", CheckNodeNames(spec.exclude())));
  if (spec.has_upload()) BERTH_TRY(InField("upload", CheckUploadId(spec.upload())));
  BERTH_TRY(GatherRoles(job.spec));

  Taken taken;
  for (int i = 0; i < job.spec.roles_size(); ++i) {
    auto amounts = CheckRole(*job.spec.mutable_roles(i), taken);
    if (!amounts) {
      amounts.error().field = RoleField(spec, i, amounts.error().field);
      return std::unexpected(std::move(amounts).error());
    }
    job.roles.push_back(*std::move(amounts));
  }
  BERTH_TRY(CheckSlurm(job.spec, job.roles));
  BERTH_ASSIGN(job.course, CheckCourse(job.spec, job.time_limit));
  if (!spec.has_name()) job.spec.set_name(DefaultName(job.spec.roles(0)));
  return job;
}

}  // namespace berth::schema
