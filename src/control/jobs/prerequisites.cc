#include "control/jobs/prerequisites.h"

#include <algorithm>

#include "base/log.h"
#include "control/attempts/outcome.h"
#include "control/controller.h"
#include "schema/job_rules.h"

namespace berth::control {
namespace {

using internal::Dependency;

bool IsMet(Dependency::On on, v1::Job::State state) {
  if (on == Dependency::ANY) return true;
  if (on == Dependency::SUCCESS) return state == v1::Job::succeeded;
  return state == v1::Job::failed || state == v1::Job::cancelled;
}

std::pair<JobId, std::optional<uint32_t>> AwaitedBy(const Dependency& dependency) {
  return {dependency.job(),
          dependency.has_index() ? std::optional(dependency.index()) : std::nullopt};
}

// An index that has not ended counts as queued.
v1::Job::State StateOfIndex(const JobRecord& job, uint32_t index) {
  const internal::ArrayStatus& array = job.status.array();
  if (schema::Has(array.succeeded(), index)) return v1::Job::succeeded;
  if (schema::Has(array.failed(), index)) return v1::Job::failed;
  if (schema::Has(array.cancelled(), index)) return v1::Job::cancelled;
  // An array may end before it has made any task.
  return schema::HasEnded(job.state()) ? v1::Job::cancelled : v1::Job::queued;
}

std::string DescribeNeverMet(const Dependency& dependency, v1::Job::State state) {
  return fmt::format("it was to run after the {} of job {}, {}",
                     dependency.on() == Dependency::SUCCESS ? "success" : "failure",
                     JobName(dependency.job(), dependency.has_index(), dependency.index()),
                     state == v1::Job::unspecified ? "whose record is no longer kept"
                     : state == v1::Job::cancelled ? "which was cancelled"
                                                   : "which " + v1::Job::State_Name(state));
}

}  // namespace

Prerequisites::Prerequisites(Loop& loop, Store& store, Controller& controller)
    : loop_(loop), store_(store), controller_(controller) {}

void Prerequisites::Watch(const JobRecord& job) {
  Journal& journal = controller_.jobs().journal();
  if (job.status.uninspected()) {
    inspections_.try_emplace({job.definition.owner(), job.id});
    journal.WhenDurable([this, id = job.id] {
      controller_.inspections().Ask(id);
      controller_.jobs().PackIfMany();
    });
  }
  for (const Dependency& dependency : job.status.unmet()) {
    const Awaited awaited = AwaitedBy(dependency);
    waits_.emplace(awaited, job.id);
    if (!IsUnfinished(awaited) && lookups_.try_emplace(awaited).second) {
      journal.WhenDurable([this, awaited] { LookUp(awaited); });
    }
  }
}

void Prerequisites::OnInspected(const internal::Inspected& inspected) {
  JobRecord* job = controller_.jobs().Find(inspected.job());
  if (job == nullptr || !job->status.uninspected()) return;
  job->status.clear_warnings();
  for (const std::string& warning : inspected.warnings()) {
    job->status.add_warnings(StorableText(warning));
  }
  if (!inspected.reason().empty()) {
    return controller_.End(*job, {v1::Job::failed, inspected.reason(),
                                  StorableText(inspected.message()), schema::kExitBerthFailed});
  }
  const std::string owner = job->definition.owner();
  inspections_[{owner, job->id}] = inspected;
  PassInOrder(owner);
}

void Prerequisites::PassInOrder(const std::string& owner) {
  for (auto first = inspections_.lower_bound({owner, 0});
       first != inspections_.end() && first->first.first == owner && first->second;
       first = inspections_.lower_bound({owner, 0})) {
    const auto passed = inspections_.extract(first);
    Pass(*controller_.jobs().Find(passed.key().second), *passed.mapped());
    controller_.jobs().PackIfMany();
  }
}

void Prerequisites::Pass(JobRecord& job, const internal::Inspected& inspected) {
  const int roles = job.definition.roles_size();
  for (int i = 0; i < std::min(roles, inspected.images_size()); ++i) {
    if (!inspected.images(i).empty())
      job.definition.mutable_roles(i)->set_image(inspected.images(i));
  }
  if (inspected.admitted_size() == roles) *job.status.mutable_admitted() = inspected.admitted();
  job.status.clear_uninspected();
  controller_.jobs().SaveDefinition(job);
  if (job.state() == v1::Job::queued) controller_.Enqueue(job);
}

void Prerequisites::OnEnded(const JobRecord& job) {
  if (inspections_.erase({job.definition.owner(), job.id}) > 0) {
    loop_.Post([this, owner = job.definition.owner()] { PassInOrder(owner); });
  }
  ResolveSoon({job.id, std::nullopt}, job.state());
  if (job.is_task()) {
    ResolveSoon({job.definition.task().array(), job.definition.task().index()}, job.state());
  }
  if (job.is_array()) ReviewTasks(job);
}

void Prerequisites::ReviewTasks(const JobRecord& array) {
  for (auto wait = waits_.lower_bound({Awaited(array.id, 0U), 0});
       wait != waits_.end() && wait->first.first == array.id;
       wait = waits_.upper_bound({wait->first, UINT64_MAX})) {
    const v1::Job::State state = StateOfIndex(array, *wait->first.second);
    if (schema::HasEnded(state)) ResolveSoon(wait->first, state);
  }
}

bool Prerequisites::IsUnfinished(const Awaited& awaited) {
  const JobRecord* job = controller_.jobs().Find(awaited.first);
  return job != nullptr &&
         !(awaited.second && schema::HasEnded(StateOfIndex(*job, *awaited.second)));
}

// Later, so that a long chain of jobs does not become a deep stack.
void Prerequisites::ResolveSoon(const Awaited& awaited, v1::Job::State state) {
  const auto first = waits_.lower_bound({awaited, 0});
  if (first == waits_.end() || first->first != awaited) return;
  loop_.Post([this, awaited, state] { Resolve(awaited, state); });
}

void Prerequisites::LookUp(const Awaited& awaited) {
  const auto on_rows = [this, awaited](const Result<std::vector<JobRow>>& rows) {
    if (!rows) {
      LogWarning("cannot read how job {} ended: {}", awaited.first, rows.error().message);
      lookups_[awaited] =
          loop_.After(std::chrono::seconds(1), [this, awaited] { LookUp(awaited); });
      return;
    }
    lookups_.erase(awaited);
    if (rows->empty() || rows->front().id != awaited.first)
      return Resolve(awaited, v1::Job::unspecified);
    v1::Job::State state = rows->front().state;
    if (awaited.second) {
      const Result<JobRecord> array = JobRecord::FromRow(rows->front());
      if (!array) return Resolve(awaited, v1::Job::unspecified);
      state = StateOfIndex(*array, *awaited.second);
    }
    if (schema::HasEnded(state)) Resolve(awaited, state);
  };
  store_.ReadJobs({.highest_id = awaited.first}, on_rows);
}

void Prerequisites::Resolve(const Awaited& awaited, v1::Job::State state) {
  // It was requeued meanwhile, and will end again.
  if (IsUnfinished(awaited)) return;
  for (auto wait = waits_.lower_bound({awaited, 0}); wait != waits_.end() && wait->first == awaited;
       wait = waits_.erase(wait)) {
    if (JobRecord* job = controller_.jobs().Find(wait->second)) Resolve(*job, awaited, state);
    controller_.jobs().PackIfMany();
  }
}

void Prerequisites::Resolve(JobRecord& job, const Awaited& awaited, v1::Job::State state) {
  auto& unmet = *job.status.mutable_unmet();
  for (auto each = unmet.begin(); each != unmet.end();) {
    if (AwaitedBy(*each) == awaited && !IsMet(each->on(), state)) {
      return controller_.End(job, {v1::Job::cancelled, reasons::kDependencyNeverMet,
                                   DescribeNeverMet(*each, state), schema::kExitCancelled});
    }
    each = AwaitedBy(*each) == awaited ? unmet.erase(each) : std::next(each);
  }
  controller_.jobs().SaveStatus(job);
  if (!unmet.empty() || job.state() != v1::Job::queued) return;
  controller_.jobs().Move(job, v1::Job::queued, reasons::kDependenciesMet,
                          "the jobs that it comes after have ended");
  controller_.Enqueue(job);
}

}  // namespace berth::control
