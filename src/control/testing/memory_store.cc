#include "control/testing/memory_store.h"

#include <algorithm>
#include <utility>

namespace berth::control {
namespace {

bool PassesFilter(const std::string& filter, const std::string& value) {
  return filter.empty() || filter == value;
}

bool IsInQueues(const std::optional<std::vector<std::string>>& queues, const std::string& queue) {
  return !queues || std::ranges::count(*queues, queue) > 0;
}

}  // namespace

void MemoryStore::SetStalled(bool stalled) {
  stalled_ = stalled;
  if (!stalled && stalled_commit_) loop_.Post(std::exchange(stalled_commit_, nullptr));
}

Result<StoredState> MemoryStore::Load() {
  return StoredState{disk_.jobs.empty() ? 0 : disk_.jobs.begin()->first,
                     disk_.events.empty() ? 0 : disk_.events.back().sequence(), disk_.settings};
}

Result<> MemoryStore::ScanJobs(const JobQuery& query,
                               const std::function<Result<>(JobRow)>& visit) {
  for (JobRow& row : Select(query)) BERTH_TRY(visit(std::move(row)));
  return {};
}

void MemoryStore::Commit(std::shared_ptr<const Batch> batch, Callback<> done) {
  stalled_commit_ = [this, batch = std::move(batch), done = std::move(done)] {
    if (full_) return done(Fail(ErrorCode::kUnavailable, "the disk is full"));
    if (std::exchange(last_written_, batch) != batch) Write(*batch);
    done({});
  };
  SetStalled(stalled_);
}

void MemoryStore::ReadJobs(JobQuery query, Callback<std::vector<JobRow>> done) {
  Answer(std::move(done), Select(query));
}

void MemoryStore::ReadLogs(LogQuery query, Callback<std::vector<v1::LogChunk>> done) {
  std::vector<v1::LogChunk> chunks;
  for (const auto& [job, chunk] : disk_.logs) {
    if (job == query.job && chunk.sequence() > query.after &&
        query.index.value_or(chunk.index()) == chunk.index() &&
        (chunk.role().empty() || (query.attempt.value_or(chunk.attempt()) == chunk.attempt() &&
                                  query.role.value_or(chunk.role()) == chunk.role() &&
                                  query.rank.value_or(chunk.rank()) == chunk.rank()))) {
      chunks.push_back(chunk);
    }
  }
  if (query.backwards) std::ranges::reverse(chunks);
  Answer(std::move(done), std::move(chunks));
}

void MemoryStore::ReadEvents(uint64_t after, size_t limit, Callback<std::vector<v1::Event>> done) {
  std::vector<v1::Event> events;
  for (const v1::Event& event : disk_.events) {
    if (event.sequence() > after && events.size() < limit) events.push_back(event);
  }
  Answer(std::move(done), std::move(events));
}

void MemoryStore::ReadUsage(std::chrono::sys_days first, std::chrono::sys_days last,
                            Callback<std::vector<UsageRow>> done) {
  std::vector<UsageRow> rows = disk_.usage;
  std::erase_if(rows, [&](const UsageRow& row) { return row.day < first || row.day > last; });
  Answer(std::move(done), std::move(rows));
}

void MemoryStore::ReadSubmission(std::string owner, std::string key,
                                 Callback<std::optional<internal::SubmissionRecord>> done) {
  std::optional<internal::SubmissionRecord> record;
  for (const SubmissionRow& row : disk_.submissions) {
    if (row.owner == owner && row.key == key) record = row.record;
  }
  Answer(std::move(done), std::move(record));
}

void MemoryStore::ReadAudit(AuditQuery query, Callback<std::vector<AuditRow>> done) {
  std::vector<AuditRow> rows;
  for (auto newest = disk_.audit.rbegin(); newest != disk_.audit.rend(); ++newest) {
    const AuditRow& row = *newest;
    if (row.sequence <= query.highest_sequence && rows.size() < query.limit &&
        row.time >= query.since.value_or(Time::min()) &&
        row.time < query.until.value_or(Time::max()) && PassesFilter(query.user, row.user) &&
        PassesFilter(query.method, row.method) && PassesFilter(query.outcome, row.outcome) &&
        (!query.failures_only || row.outcome != "ok") && IsInQueues(query.queues, row.queue) &&
        (query.job == 0 || (row.job <= query.job && query.job <= row.last_job))) {
      rows.push_back(row);
    }
  }
  Answer(std::move(done), std::move(rows));
}

void MemoryStore::PutUpload(UploadRow part, Time /*now*/, Callback<UploadRow> done) {
  UploadRow& stored = disk_.uploads[{part.owner, part.id}];
  if (stored.size != part.size) stored = {part.owner, part.id, part.size};
  if (part.offset == stored.received) stored.data += part.data;
  stored.received = stored.data.size();
  Answer(std::move(done), UploadRow{part.owner, part.id, stored.size, stored.received});
}

void MemoryStore::ReadUpload(UploadRow key_and_offset, Callback<UploadRow> done) {
  UploadRow row = disk_.uploads[{key_and_offset.owner, key_and_offset.id}];
  row.offset = key_and_offset.offset;
  row.data.erase(0, row.offset);
  Answer(std::move(done), std::move(row));
}

void MemoryStore::Expire(const Expiry& expiry, Callback<bool> done) {
  disk_.expiries.push_back(expiry);
  Answer(std::move(done), false);
}

std::vector<JobRow> MemoryStore::Select(const JobQuery& query) const {
  std::vector<JobRow> rows;
  for (const auto& [id, row] : disk_.jobs) {
    if (id <= query.highest_id && rows.size() < query.limit &&
        (query.states.empty() || std::ranges::count(query.states, row.state) > 0) &&
        query.array.value_or(row.array) == row.array &&
        query.index.value_or(row.index) == row.index && PassesFilter(query.owner, row.owner) &&
        PassesFilter(query.queue, row.queue) && IsInQueues(query.queues, row.queue)) {
      rows.push_back(row);
    }
  }
  return rows;
}

void MemoryStore::Write(const Batch& batch) {
  for (const JobRow& row : batch.jobs) {
    JobRow& stored = disk_.jobs[row.id];
    if (!row.definition.empty()) stored = row;
    stored.state = row.state;
    stored.status = row.status;
  }
  std::ranges::copy(batch.logs, std::back_inserter(disk_.logs));
  for (const LogCut& cut : batch.log_cuts) {
    std::erase_if(disk_.logs, [&cut](const LogRow& row) {
      return row.job == cut.job && row.chunk.sequence() > cut.after &&
             row.chunk.sequence() <= cut.notice.sequence() &&
             row.chunk.has_index() == cut.notice.has_index() &&
             row.chunk.index() == cut.notice.index();
    });
    const auto later = std::ranges::find_if(disk_.logs, [&cut](const LogRow& row) {
      return row.job == cut.job && row.chunk.sequence() > cut.notice.sequence();
    });
    disk_.logs.insert(later, {cut.job, cut.notice});
  }
  for (const AuditRow& row : batch.audit) {
    disk_.audit.push_back(row);
    disk_.audit.back().sequence = disk_.audit.size();
  }
  std::ranges::copy(batch.events, std::back_inserter(disk_.events));
  std::ranges::copy(batch.usage, std::back_inserter(disk_.usage));
  std::ranges::copy(batch.submissions, std::back_inserter(disk_.submissions));
  for (const auto& [name, value] : batch.settings) {
    disk_.settings.erase(name);
    if (value) disk_.settings[name] = *value;
  }
}

}  // namespace berth::control
