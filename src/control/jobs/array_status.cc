#include "control/jobs/array_status.h"

#include "base/text.h"
#include "schema/job_rules.h"

namespace berth::control {
namespace {

using schema::Union;

constexpr size_t kLongestListShown = 60;

std::string Abridged(const Indices& indices) {
  std::string list = schema::FormatIndices(indices);
  if (list.size() <= kLongestListShown) return list;
  return list.substr(0, list.rfind(',', kLongestListShown)) + ",...";
}

}  // namespace

Indices WaitingOf(const internal::ArrayStatus& array) {
  return Union(array.waiting(), Union(array.unmade(), array.again()));
}

Indices AllOf(const internal::ArrayStatus& array) {
  return Union(Union(WaitingOf(array), array.running()),
               Union(array.succeeded(), Union(array.failed(), array.cancelled())));
}

Result<Indices> ChooseIndices(const JobRecord& job, std::string_view text) {
  if (!job.is_array()) {
    return InField<Indices>("index", Invalid("job {} is not an array: give no index", job.id));
  }
  BERTH_ASSIGN(Indices chosen, InField("index", schema::ParseIndices(text)));
  const Indices all = AllOf(job.status.array());
  const Indices unknown = schema::Difference(chosen, all);
  if (unknown.empty()) return chosen;
  return InField<Indices>("index", Fail(ErrorCode::kNotFound, "array {} has no index {}: it has {}",
                                        job.id, Abridged(unknown), Abridged(all)));
}

std::string SummariseArray(const internal::ArrayStatus& array) {
  std::vector<std::string> parts;
  const auto add = [&parts](const Indices& indices, const char* word) {
    if (!indices.empty()) parts.push_back(fmt::format("{} {}", schema::CountOf(indices), word));
  };
  add(array.running(), "running");
  add(WaitingOf(array), "waiting");
  add(array.succeeded(), "succeeded");
  add(array.failed(), "failed");
  add(array.cancelled(), "cancelled");
  return Enumerate(parts);
}

v1::Array ToArray(const internal::ArrayStatus& array, bool with_lists) {
  const auto fill = [with_lists](const Indices& indices, v1::Array::Indices* shown) {
    shown->set_count(schema::CountOf(indices));
    if (with_lists) shown->set_list(schema::FormatIndices(indices));
  };
  v1::Array view;
  fill(WaitingOf(array), view.mutable_waiting());
  fill(array.running(), view.mutable_running());
  fill(array.succeeded(), view.mutable_succeeded());
  fill(array.failed(), view.mutable_failed());
  fill(array.cancelled(), view.mutable_cancelled());
  return view;
}

Outcome JudgeArray(const JobRecord& array) {
  const internal::ArrayStatus& status = array.status.array();
  const std::string summary = SummariseArray(status);
  if (status.failed().empty() && status.cancelled().empty()) {
    return {v1::Job::succeeded, reasons::kCompleted, summary, 0};
  }
  if (status.failed().empty() || array.state() == v1::Job::stopping) {
    return {v1::Job::cancelled, reasons::kCancelled, summary, schema::kExitCancelled};
  }
  return {v1::Job::failed, reasons::kTasksFailed,
          fmt::format("{}; the failed indices are {}", summary, Abridged(status.failed())),
          status.exit_code()};
}

internal::JobDefinition DefineTask(const JobRecord& array, uint32_t index, Time now) {
  internal::JobDefinition task = array.definition;
  task.clear_submitter();
  task.clear_dependencies();
  task.mutable_spec()->clear_array();
  task.mutable_spec()->clear_after();
  task.mutable_task()->set_array(array.id);
  task.mutable_task()->set_index(index);
  // Were it as old as its array, all of a long array would go first once that had aged.
  task.set_submit_micros(now.time_since_epoch().count());
  return task;
}

JobRecord ViewTask(const JobRecord& array, uint32_t index, std::optional<JobRecord> task) {
  const internal::ArrayStatus& status = array.status.array();
  const bool cancelled = schema::Has(status.cancelled(), index);
  if (task && !schema::Has(status.again(), index) &&
      (!cancelled || task->state() == v1::Job::cancelled)) {
    return *std::move(task);
  }
  if (!task) {
    task = {array.id, DefineTask(array, index, Time(Duration(array.definition.submit_micros())))};
  }
  v1::Transition& now = *task->status.add_history();
  *now.mutable_time() = array.latest().time();
  task->status.clear_exit_code();
  if (cancelled) {
    now.set_state(v1::Job::cancelled);
    now.set_reason(reasons::kCancelled);
    now.set_message("cancelled before its turn");
    task->status.set_exit_code(schema::kExitCancelled);
  } else {
    now.set_state(v1::Job::queued);
    now.set_reason(reasons::kArrayTurn);
    now.set_message(fmt::format("it waits for its turn in array {}", array.id));
  }
  return *std::move(task);
}

}  // namespace berth::control
