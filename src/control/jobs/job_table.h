#pragma once

#include <array>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "base/loop.h"
#include "control/attempts/outcome.h"
#include "control/jobs/packer.h"
#include "control/journal.h"

namespace berth::control {

// The unfinished jobs, and the recording of their changes. Between changes a job is kept packed,
// and one that has ended leaves memory. However often a job changes, each commit writes it once.
class JobTable {
 public:
  // For OnChange.
  static constexpr JobId kAnyEvent = 0;

  // By state.
  using Counts = std::array<int64_t, v1::Job::State_ARRAYSIZE>;

  // `on_moved` runs at the end of each Move.
  JobTable(Loop& loop, Store& store, const StoredState& stored,
           std::function<void(const JobRecord&)> on_moved);

  Journal& journal() { return journal_; }
  const Journal& journal() const { return journal_; }

  // Gives the job its number, as a queued job.
  JobRecord& Add(internal::JobDefinition definition);
  void Restore(const JobRecord& job, const JobRow& row);
  // Takes back a job whose end is durable. The caller moves it on at once.
  JobRecord& Revive(JobRecord job);
  // Null unless the job is unfinished. Good until PackIfMany, or until control returns to the loop.
  JobRecord* Find(JobId id);
  // Keeps memory low while a great many jobs change at once.
  void PackIfMany();
  bool HasJobsIn(const std::string& queue) const;
  std::vector<JobId> Ids() const;
  JobId last_job() const { return last_job_; }
  // Unfinished jobs by queue. An array is left out, and those of its tasks that have jobs are in.
  const std::map<std::string, Counts>& counts() const { return counts_; }
  // The owner's submitted jobs that are queued or held. An array counts its waiting indices.
  uint64_t WaitingOf(const std::string& owner) const;

  // Call one of these after any change to a record.
  void SaveStatus(const JobRecord& job);
  void SaveDefinition(const JobRecord& job);
  // Changes the state, and publishes that as an event.
  void Move(JobRecord& job, v1::Job::State state, std::string reason, std::string message);
  void Move(JobRecord& job, const Outcome& outcome);
  // A new event with its number and its time, for the caller to fill in at once.
  v1::Event& Publish();

  // Sequence numbers.
  uint64_t last_event() const { return last_event_; }
  uint64_t last_durable_event() const { return last_durable_event_; }
  // Runs `task` each time a change to the job or its tasks, or with kAnyEvent a new event, becomes
  // durable.
  [[nodiscard]] Subscription OnChange(JobId id, Task task);

 private:
  // The jobs of one owner in one queue.
  struct Group {
    Counts* counts = nullptr;
    uint64_t* waiting = nullptr;
    uint64_t size = 0;
  };
  // By queue and owner.
  using Groups = std::map<std::pair<std::string, std::string>, Group>;

  struct Entry {
    // Null while the job is not counted.
    Groups::value_type* group = nullptr;
    // As they were last packed.
    Packed definition;
    Packed status;
    std::unique_ptr<JobRecord> unpacked;
    // What it adds to its owner's waiting jobs, and the state that it is counted in.
    uint32_t waiting = 0;
    uint8_t counted_state = v1::Job::unspecified;
    bool touched = false;
    bool status_changed = false;
    bool definition_changed = false;
  };
  using Watchers = std::multimap<JobId, std::weak_ptr<Task>>;

  Entry& Touch(JobId id);
  void Recount(const JobRecord& job, Entry& entry);
  void Pack();
  void OnCommit();
  void Announce(const std::vector<JobId>& changed);

  Loop& loop_;
  Journal journal_;
  std::function<void(const JobRecord&)> on_moved_;
  std::map<std::string, Counts> counts_;
  std::map<std::string, uint64_t> waiting_;
  Groups groups_;
  Packer definitions_;
  Packer statuses_;
  std::unordered_map<JobId, Entry> entries_;
  std::vector<JobId> touched_;
  std::vector<JobId> unannounced_;
  JobId last_job_;
  uint64_t last_event_;
  uint64_t last_durable_event_;
  // Shared, since a subscription may outlive the table.
  std::shared_ptr<Watchers> watchers_ = std::make_shared<Watchers>();
};

}  // namespace berth::control
