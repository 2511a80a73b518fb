#include "control/jobs/job_table.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "schema/indices.h"
#include "schema/job_rules.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

// A job that is withdrawn or evicted again and again must not grow without end.
constexpr int kLongestHistory = 100;
constexpr size_t kMostUnpacked = 256;
// A larger gang stays unpacked while it runs, since each of its replicas' events would unpack all.
// So does an array.
constexpr int kLargestGangPacked = 4;

// Without its definition and status.
JobRow ToRow(const JobRecord& job) {
  JobRow row{.id = job.id,
             .state = job.state(),
             .owner = job.definition.owner(),
             .queue = job.definition.spec().queue(),
             .array = job.definition.task().array(),
             .index = job.definition.task().index(),
             .upload = job.definition.spec().upload()};
  if (schema::HasEnded(job.state())) row.ended = schema::FromTimestamp(job.latest().time());
  return row;
}

uint32_t WaitingIn(const JobRecord& job) {
  if (job.is_task() || job.definition.has_workload()) return 0;
  if (job.is_array()) {
    const internal::ArrayStatus& array = job.status.array();
    return schema::CountOf(array.unmade()) + schema::CountOf(array.again()) +
           schema::CountOf(array.waiting());
  }
  return job.state() == v1::Job::queued || job.state() == v1::Job::held ? 1 : 0;
}

}  // namespace

JobTable::JobTable(Loop& loop, Store& store, const StoredState& stored,
                   std::function<void(const JobRecord&)> on_moved)
    : loop_(loop),
      journal_(loop, store, [this] { OnCommit(); }),
      on_moved_(std::move(on_moved)),
      last_job_(stored.last_job),
      last_event_(stored.last_event),
      last_durable_event_(stored.last_event) {}

JobRecord& JobTable::Add(internal::JobDefinition definition) {
  auto& job = entries_[++last_job_].unpacked;
  job = std::make_unique<JobRecord>(last_job_, std::move(definition));
  SaveDefinition(*job);
  Move(*job, v1::Job::queued, reasons::kSubmitted, "submitted");
  return *job;
}

void JobTable::Restore(const JobRecord& job, const JobRow& row) {
  Entry& entry = entries_[row.id];
  entry.definition = definitions_.Pack(row.definition);
  entry.status = statuses_.Pack(row.status);
  Recount(job, entry);
}

JobRecord& JobTable::Revive(JobRecord job) {
  auto& revived = entries_[job.id].unpacked;
  revived = std::make_unique<JobRecord>(std::move(job));
  SaveDefinition(*revived);
  return *revived;
}

JobRecord* JobTable::Find(JobId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return nullptr;
  Entry& entry = found->second;
  if (!entry.unpacked) {
    entry.unpacked = std::make_unique<JobRecord>(id);
    BERTH_CHECK(entry.unpacked->definition.ParseFromString(entry.definition.Unpack()) &&
                entry.unpacked->status.ParseFromString(entry.status.Unpack()));
    Touch(id);
  }
  return schema::HasEnded(entry.unpacked->state()) ? nullptr : entry.unpacked.get();
}

void JobTable::PackIfMany() {
  if (touched_.size() > kMostUnpacked) Pack();
}

bool JobTable::HasJobsIn(const std::string& queue) const {
  return std::ranges::any_of(groups_, [&](const auto& group) {
    return group.first.first == queue && group.second.size > 0;
  });
}

uint64_t JobTable::WaitingOf(const std::string& owner) const {
  const auto found = waiting_.find(owner);
  return found == waiting_.end() ? 0 : found->second;
}

std::vector<JobId> JobTable::Ids() const {
  std::vector<JobId> ids;
  ids.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) ids.push_back(id);
  std::ranges::sort(ids);
  return ids;
}

void JobTable::SaveStatus(const JobRecord& job) {
  Entry& entry = Touch(job.id);
  entry.status_changed = true;
  Recount(job, entry);
  journal_.Changes();
}

void JobTable::SaveDefinition(const JobRecord& job) {
  Touch(job.id).definition_changed = true;
  SaveStatus(job);
}

void JobTable::Move(JobRecord& job, v1::Job::State state, std::string reason, std::string message) {
  v1::Event& event = Publish();
  event.set_job_id(job.id);
  event.set_queue(job.definition.spec().queue());
  event.set_owner(job.definition.owner());
  event.set_state(state);
  event.set_reason(reason);
  event.set_message(message);

  auto& history = *job.status.mutable_history();
  if (history.size() >= kLongestHistory) history.DeleteSubrange(1, 1);
  v1::Transition& transition = *history.Add();
  transition.set_state(state);
  *transition.mutable_time() = event.time();
  transition.set_reason(std::move(reason));
  transition.set_message(std::move(message));
  SaveStatus(job);
  on_moved_(job);
}

void JobTable::Move(JobRecord& job, const Outcome& outcome) {
  if (outcome.exit_code) job.status.set_exit_code(*outcome.exit_code);
  Move(job, outcome.state, outcome.reason, outcome.message);
}

v1::Event& JobTable::Publish() {
  v1::Event& event = journal_.Changes().events.emplace_back();
  event.set_sequence(++last_event_);
  *event.mutable_time() = schema::ToTimestamp(loop_.Now());
  return event;
}

Subscription JobTable::OnChange(JobId id, Task task) {
  auto owned = std::make_shared<Task>(std::move(task));
  const auto place = watchers_->emplace(id, owned);
  return {nullptr, [watchers = watchers_, place, owned](void*) { watchers->erase(place); }};
}

JobTable::Entry& JobTable::Touch(JobId id) {
  Entry& entry = entries_.at(id);
  if (!std::exchange(entry.touched, true)) touched_.push_back(id);
  return entry;
}

void JobTable::Recount(const JobRecord& job, Entry& entry) {
  Groups::value_type* group = std::exchange(entry.group, nullptr);
  if (group != nullptr) {
    --group->second.size;
    *group->second.waiting -= entry.waiting;
    if (entry.counted_state != v1::Job::unspecified) --(*group->second.counts)[entry.counted_state];
  }
  if (job.status.history().empty() || schema::HasEnded(job.state())) return;

  const std::string& queue = job.definition.spec().queue();
  const std::string& owner = job.definition.owner();
  if (group == nullptr || group->first.first != queue || group->first.second != owner) {
    const auto [place, is_new] = groups_.try_emplace({queue, owner});
    if (is_new) place->second = {&counts_[queue], &waiting_[owner]};
    group = &*place;
  }
  entry.group = group;
  entry.waiting = WaitingIn(job);
  entry.counted_state = job.is_array() ? v1::Job::unspecified : job.state();
  ++group->second.size;
  *group->second.waiting += entry.waiting;
  if (!job.is_array()) ++(*group->second.counts)[entry.counted_state];
}

void JobTable::Pack() {
  for (const JobId id : std::exchange(touched_, {})) {
    Entry& entry = entries_.at(id);
    const JobRecord& job = *entry.unpacked;
    const bool has_ended = schema::HasEnded(job.state());
    if (entry.status_changed) {
      Recount(job, entry);
      unannounced_.push_back(id);
      if (job.is_task()) unannounced_.push_back(job.definition.task().array());
      JobRow& row = journal_.Changes().jobs.emplace_back(ToRow(job));
      row.status = job.status.SerializeAsString();
      if (!has_ended) entry.status = statuses_.Pack(row.status);
      if (entry.definition_changed) {
        row.definition = job.definition.SerializeAsString();
        if (!has_ended) entry.definition = definitions_.Pack(row.definition);
      }
    }
    entry.touched = entry.status_changed = entry.definition_changed = false;
    if (has_ended) {
      entries_.erase(id);
    } else if (job.is_array()
                   ? job.state() != v1::Job::running
                   : !job.active() || job.attempt().replicas_size() <= kLargestGangPacked) {
      entry.unpacked.reset();
    }
  }
}

void JobTable::OnCommit() {
  Pack();
  if (!journal_.Changes().events.empty()) unannounced_.push_back(kAnyEvent);
  journal_.WhenDurable([this, changed = std::exchange(unannounced_, {}), last_event = last_event_] {
    last_durable_event_ = last_event;
    Announce(changed);
  });
}

void JobTable::Announce(const std::vector<JobId>& changed) {
  // A task may subscribe or unsubscribe, so gather them first.
  std::vector<std::weak_ptr<Task>> due;
  for (const JobId id : changed) {
    const auto [first, last] = watchers_->equal_range(id);
    for (auto watcher = first; watcher != last; ++watcher) due.push_back(watcher->second);
  }
  for (const std::weak_ptr<Task>& watcher : due) {
    if (const auto task = watcher.lock()) (*task)();
  }
}

}  // namespace berth::control
