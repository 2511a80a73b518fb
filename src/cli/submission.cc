#include "cli/submission.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "cli/job_flags.h"
#include "schema/hints.h"
#include "schema/job_rules.h"
#include "schema/json.h"

namespace berth::cli {
namespace {

using google::protobuf::Message;

Result<> SetVariable(const std::string& assignment, Message& role) {
  const size_t equals = assignment.find('=');
  const std::string name = assignment.substr(0, equals);
  const char* value =
      equals == std::string::npos ? std::getenv(name.c_str()) : assignment.c_str() + equals + 1;
  if (value == nullptr) return Invalid("{0} is not set here: write {0}=VALUE", name);
  return schema::FillField("env." + name, EscapeRawBytes(value), role);
}

Result<> SetEntries(std::string_view field, std::string_view entries, Message& role) {
  for (const std::string_view entry : Split(entries, ',')) {
    const size_t equals = entry.find('=');
    if (equals == std::string_view::npos)
      return Invalid("\"{}\" has no =: write NAME=VALUE", entry);
    BERTH_TRY(schema::FillField(fmt::format("{}.{}", field, Trim(entry.substr(0, equals))),
                                Trim(entry.substr(equals + 1)), role));
  }
  return {};
}

// In the form of `kubectl taint`.
v1::Toleration ParseToleration(std::string_view text) {
  v1::Toleration toleration;
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    toleration.set_effect(std::string(text.substr(colon + 1)));
    text = text.substr(0, colon);
  }
  const size_t equals = text.find('=');
  toleration.set_key(std::string(text.substr(0, equals)));
  if (equals != std::string_view::npos) {
    toleration.set_value(std::string(text.substr(equals + 1)));
  } else if (!text.empty()) {
    toleration.set_operator_("Exists");
  }
  return toleration;
}

// `role` is a Role, or a JobSpec that has its one role's fields.
template <typename Role>
Result<> SetRoleField(const std::string& field, const std::string& value, Role& role) {
  if (field == "env") return SetVariable(value, role);
  if (schema::FindField(*Role::descriptor(), field)->is_map())
    return SetEntries(field, value, role);
  if (field != "tolerations") return schema::FillField(field, EscapeRawBytes(value), role);
  for (const std::string_view taint : Split(value, ',')) {
    *role.add_tolerations() = ParseToleration(Trim(taint));
  }
  return {};
}

// Lists replace the file's, and maps add to it.
template <typename Role>
Result<> Override(const std::string& field, const std::vector<std::string>& values, Role& role) {
  const auto* descriptor = schema::FindField(*Role::descriptor(), field);
  if (!descriptor->is_map()) Role::GetReflection()->ClearField(&role, descriptor);
  if (field == "command") role.clear_args();
  for (const std::string& value : values) BERTH_TRY(SetRoleField(field, value, role));
  return {};
}

Result<> ApplyFlag(const JobFlag& flag, const std::vector<std::string>& values, v1::JobSpec& job) {
  const std::string field(flag.field);
  if (field == "name" || schema::FindField(*v1::Role::descriptor(), field) == nullptr) {
    const auto* own = schema::FindField(*v1::JobSpec::descriptor(), field);
    if (own != nullptr && own->is_repeated()) return Override(field, values, job);
    return schema::FillField(field, EscapeRawBytes(values.back()), job);
  }
  if (job.roles().empty()) return Override(field, values, job);
  if (job.roles_size() > 1 && field != "env") {
    return Invalid("the job has several roles: set this in the file, for those that need it");
  }
  for (v1::Role& role : *job.mutable_roles()) BERTH_TRY(Override(field, values, role));
  return {};
}

template <typename Role>
void SetCommand(const std::vector<std::string>& words, Role& role) {
  role.clear_command();
  role.clear_args();
  for (const std::string& word : words) role.add_command(EscapeRawBytes(word));
}

Result<> ApplyCommandLine(const Invocation& invocation, v1::JobSpec& job) {
  if (!invocation.operands.empty()) {
    if (job.roles_size() > 1) return Misuse("the job has several roles: give commands in the file");
    if (job.roles().empty()) {
      SetCommand(invocation.operands, job);
    } else {
      SetCommand(invocation.operands, *job.mutable_roles(0));
    }
  }
  for (const JobFlag& flag : JobFlags()) {
    const std::string name = flag.Name();
    if (!invocation.Has(name)) continue;
    if (const auto applied = ApplyFlag(flag, invocation.All(name), job); !applied) {
      return Invalid("--{}: {}", name, applied.error().message);
    }
  }
  return {};
}

Result<> CheckUsage(const Invocation& invocation) {
  const std::vector<std::string>& command = invocation.operands;
  if (command.empty() && !invocation.Has("file") && !invocation.Has("image") &&
      !invocation.Has("command")) {
    return Misuse(
        "there is nothing to run: give a command, as in `-- python train.py`, or -f FILE");
  }
  if (invocation.Has("tty") && !command.empty() && !command[0].empty() &&
      (ParseDuration(command[0]) ||
       command[0].find_first_not_of("0123456789:") == std::string::npos)) {
    return Misuse("-t gives the job a terminal: for a time limit, write --time {}", command[0]);
  }
  if (invocation.Has("sync") && invocation.Has("upload")) {
    return Misuse("--sync and --upload each give the working folder: give only one");
  }
  if (invocation.All("file").size() > 1) {
    return Misuse("-f takes one file: join several jobs in it with lines of ---");
  }
  if (invocation.All("command").size() > 1 ||
      (invocation.Has("command") && (!command.empty() || invocation.Has("args")))) {
    return Misuse("--command is the whole command line: give no other command, and no --args");
  }
  if (!command.empty() && !invocation.Has("file") && access(command[0].c_str(), X_OK) != 0 &&
      std::ranges::any_of(std::array{".yaml", ".yml", ".json"},
                          [&](const char* ending) { return command[0].ends_with(ending); })) {
    return Misuse("{0} would be run as a program: for a job file, write -f {0}", command[0]);
  }
  return {};
}

Result<std::vector<schema::Document>> ReadJobFile(const std::string& path) {
  const std::string name = path == "-" ? "<stdin>" : path;
  BERTH_ASSIGN(std::string bytes, path == "-" ? ReadAll(STDIN_FILENO) : ReadFile(path));
  if (bytes.starts_with("#!") && bytes.substr(0, bytes.find('\n')).contains("sh")) {
    return Invalid("{0} is a script, not a job file: leave out -f, and write `{1}{0}`", name,
                   bytes.contains("\n#SBATCH") ? "" : "-- bash ");
  }
  BERTH_ASSIGN(auto documents, schema::Document::Parse(name, std::move(bytes)));
  if (documents.empty()) return Invalid("{} has no job in it: a job needs a command", name);
  return documents;
}

// One from a file is relative to that file. A flag replaces both `sync` and `upload`.
Result<> ResolveSync(const Invocation& invocation, v1::JobSpec& job) {
  if (invocation.Has("sync")) job.clear_upload();
  if (invocation.Has("upload")) job.clear_sync();
  if (!job.has_sync() || job.has_upload()) return {};
  if (job.sync().empty()) return Invalid("it is empty: name a folder, as in .");
  namespace fs = std::filesystem;
  const fs::path base =
      invocation.Has("sync") ? fs::path() : fs::path(invocation.Get("file")).parent_path();
  const fs::path given = base / RestoreRawBytes(job.sync());
  std::error_code error;
  const fs::path folder = fs::canonical(given, error);
  if (error) return Invalid("cannot find {}: {}", given.native(), error.message());
  if (!fs::is_directory(folder, error))
    return Invalid("{} is not a folder: name the one that holds it", given.native());
  job.set_sync(EscapeRawBytes(folder.native()));
  return {};
}

}  // namespace

Result<Submission> Submission::From(const Invocation& invocation) {
  BERTH_TRY(CheckUsage(invocation));
  Submission submission(invocation);
  if (invocation.Has("file")) {
    BERTH_ASSIGN(submission.documents_, ReadJobFile(invocation.Get("file")));
  }
  if (!invocation.Has("file") && !invocation.operands.empty()) {
    BERTH_ASSIGN(submission.script_, SbatchScript::Find(invocation.operands[0]));
  }
  submission.jobs_.resize(std::max<size_t>(submission.documents_.size(), 1));
  if (submission.script_) {
    BERTH_TRY(submission.ReadScript(1));
    return submission;
  }
  for (size_t i = 0; i < submission.jobs_.size(); ++i) {
    v1::JobSpec& job = submission.jobs_[i];
    if (!submission.documents_.empty()) BERTH_TRY(submission.documents_[i].Fill(job));
    BERTH_TRY(ApplyCommandLine(invocation, job));
    BERTH_TRY(submission.Complete(i));
  }
  return submission;
}

Result<> Submission::ReadScript(uint32_t least_nodes) {
  BERTH_ASSIGN(sbatch_, SbatchJob::From(*script_, *invocation_, least_nodes));
  BERTH_TRY(ApplyCommandLine(*invocation_, sbatch_.spec));
  sbatch_.Reconcile(*script_);
  jobs_[0] = sbatch_.spec;
  return Complete(0);
}

Result<> Submission::Complete(size_t index) {
  Result<> done = InField("sync", ResolveSync(*invocation_, jobs_[index]));
  if (!done) return std::unexpected(Locate(std::move(done).error(), index));
  auto checked = schema::CheckJob(jobs_[index]);
  if (!checked) return std::unexpected(Locate(std::move(checked).error(), index));
  return {};
}

std::optional<Submission> Submission::Spread() const {
  if (!sbatch_.may_spread) return std::nullopt;
  Submission wider(*invocation_);
  wider.script_ = script_;
  wider.jobs_.resize(1);
  if (!wider.ReadScript(jobs_[0].replicas() + 1)) return std::nullopt;
  if (jobs_[0].has_upload()) wider.SetUpload(0, jobs_[0].upload());
  return wider;
}

Error Submission::Locate(Error error, size_t index) const {
  const auto after_index = [](std::string_view path) {
    path.remove_prefix(path.find(']') + 1);
    return std::string(path.substr(path.starts_with('.') ? 1 : 0));
  };
  const bool in_batch = error.field.starts_with("jobs[");
  if (in_batch) {
    index = ParseNumber<size_t>(error.field.substr(5, error.field.find(']') - 5)).value_or(0);
    error.field = after_index(error.field);
  }
  if (error.field.empty() && !in_batch) return error;
  if (error.field == "idempotencyKey") return {error.code, error.message, "idempotency-key"};

  const bool in_role = error.field.starts_with("roles[");
  const std::string field = in_role ? after_index(error.field) : error.field;
  const auto flag = std::ranges::find_if(JobFlags(), [&](const JobFlag& candidate) {
    return field.starts_with(candidate.field) && !(in_role && candidate.field == "name");
  });
  const bool has_flag =
      flag != JobFlags().end() && (flag->field != "command" || invocation_->Has("command"));
  if (script_ && !(has_flag && invocation_->Has(flag->Name()))) {
    if (field == "slurm.script") return {error.code, script_->path + ": " + error.message};
    const std::optional<std::string> where = FindDirectiveFor(*script_, field);
    if (where && field == "queue") error.message += ". The flag --queue replaces this line";
    if (where) return {error.code, *where + error.message};
  }
  if (has_flag && (documents_.empty() || invocation_->Has(flag->Name()))) {
    return {error.code, fmt::format("--{}: {}", flag->Name(), error.message)};
  }
  if (index < documents_.size()) return documents_[index].Locate(std::move(error));
  return {error.code, error.message};
}

}  // namespace berth::cli
