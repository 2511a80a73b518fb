#include "store/batch_writer.h"

#include <deque>
#include <random>
#include <tuple>

#include "store/fence.h"

namespace berth::store {
namespace {

using control::JobRow;

constexpr ListStatement kInsertLogs = {"INSERT INTO logs VALUES", "(?, ?, ?, ?, ?, ?, ?, ?)"};

void Append(Parameters& all, std::initializer_list<Parameter> more) { all.insert(all.end(), more); }

// PostgreSQL lets no statement write a row twice, so each job's rows are merged first.
Result<> WriteJobs(Database& database, const std::vector<JobRow>& rows) {
  struct Merged {
    const JobRow* defined = nullptr;
    const JobRow* latest = nullptr;
  };
  std::map<control::JobId, Merged> jobs;
  for (const JobRow& row : rows) {
    Merged& job = jobs[row.id];
    job.latest = &row;
    if (!row.definition.empty()) job.defined = &row;
  }
  Parameters definitions;
  Parameters whole_rows;
  for (const auto& [id, job] : jobs) {
    const int64_t state = job.latest->state;
    const Blob status{job.latest->status};
    const int64_t ended = Micros(job.latest->ended.value_or(Time()));
    if (job.defined == nullptr) {
      BERTH_TRY(database.Run("UPDATE jobs SET state = ?, status = ?, ended = ? WHERE id = ?",
                             {state, status, ended, Signed(id)}));
      continue;
    }
    const JobRow& row = *job.defined;
    Append(definitions, {Signed(id), Blob{row.definition}});
    Append(whole_rows, {Signed(id), state, row.owner, row.queue, status, Signed(row.array),
                        int64_t{row.index}, row.upload, ended});
  }
  BERTH_TRY(database.RunList({"INSERT INTO job_definitions VALUES", "(?, ?)",
                              "ON CONFLICT (id) DO UPDATE SET definition = excluded.definition"},
                             definitions));
  return database.RunList(
      {"INSERT INTO jobs VALUES", "(?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
       "ON CONFLICT (id) DO UPDATE SET state = excluded.state, owner = excluded.owner, "
       "queue = excluded.queue, status = excluded.status, array_id = excluded.array_id, "
       "array_index = excluded.array_index, upload = excluded.upload, ended = excluded.ended, "
       "output_expired = 0"},
      whole_rows);
}

int64_t IndexColumn(const v1::LogChunk& chunk) {
  return chunk.has_index() ? int64_t{chunk.index()} : int64_t{-1};
}

void AppendChunk(Parameters& rows, control::JobId job, const v1::LogChunk& chunk) {
  Append(rows,
         {Signed(job), Signed(chunk.sequence()), int64_t{chunk.attempt()}, chunk.role(),
          int64_t{chunk.rank()}, int64_t{chunk.stream()}, Blob{chunk.data()}, IndexColumn(chunk)});
}

Result<> WriteLogs(Database& database, const control::Batch& batch) {
  Parameters rows;
  for (const control::LogRow& log : batch.logs) AppendChunk(rows, log.job, log.chunk);
  BERTH_TRY(database.RunList(kInsertLogs, rows));
  for (const control::LogCut& cut : batch.log_cuts) {
    BERTH_TRY(database.Run(
        fmt::format("DELETE FROM logs WHERE job = ? AND sequence > ? AND sequence <= ? AND "
                    "array_index = ?{}",
                    cut.notice.has_index() ? " AND array_index >= 0" : ""),
        {Signed(cut.job), Signed(cut.after), Signed(cut.notice.sequence()),
         IndexColumn(cut.notice)}));
    rows.clear();
    AppendChunk(rows, cut.job, cut.notice);
    BERTH_TRY(database.RunList(kInsertLogs, rows));
  }
  return {};
}

Result<> WriteEvents(Database& database, const std::vector<v1::Event>& events) {
  constexpr int64_t kEventsBetweenTrims = 1000;
  std::deque<std::string> serialised;
  Parameters rows;
  int64_t last_trimmed = 0;
  for (const v1::Event& event : events) {
    const int64_t sequence = Signed(event.sequence());
    Append(rows, {sequence, Blob{serialised.emplace_back(event.SerializeAsString())}});
    if (sequence % kEventsBetweenTrims == 0) {
      last_trimmed = sequence - Signed(control::Store::kEventsKept);
    }
  }
  BERTH_TRY(database.RunList({"INSERT INTO events VALUES", "(?, ?)"}, rows));
  if (last_trimmed <= 0) return {};
  return database.Run("DELETE FROM events WHERE sequence <= ?", {last_trimmed});
}

Result<> WriteUsage(Database& database, const std::vector<control::UsageRow>& usage) {
  using Key = std::tuple<int64_t, std::string_view, std::string_view>;
  std::map<Key, std::pair<double, double>> sums;
  for (const control::UsageRow& row : usage) {
    auto& [gpu_seconds, cpu_seconds] =
        sums[Key(row.day.time_since_epoch().count(), row.queue, row.user)];
    gpu_seconds += row.gpu_seconds;
    cpu_seconds += row.cpu_seconds;
  }
  Parameters rows;
  for (const auto& [key, seconds] : sums) {
    const auto& [day, queue, user] = key;
    Append(rows, {day, queue, user, seconds.first, seconds.second});
  }
  return database.RunList({"INSERT INTO usage VALUES", "(?, ?, ?, ?, ?)",
                           "ON CONFLICT (day, queue, owner) DO UPDATE SET "
                           "gpu_seconds = usage.gpu_seconds + excluded.gpu_seconds, "
                           "cpu_seconds = usage.cpu_seconds + excluded.cpu_seconds"},
                          rows);
}

Result<> WriteSubmissions(Database& database,
                          const std::vector<control::SubmissionRow>& submissions) {
  std::deque<std::string> serialised;
  Parameters rows;
  for (const auto& [owner, key, record] : submissions) {
    Append(rows, {owner, Blob{key}, Blob{serialised.emplace_back(record.SerializeAsString())},
                  Signed(record.first_job())});
  }
  return database.RunList({"INSERT INTO submissions VALUES", "(?, ?, ?, ?)"}, rows);
}

}  // namespace

Result<> WriteSetting(Database& database, const std::string& name,
                      const std::optional<std::string>& value) {
  if (!value) return database.Run("DELETE FROM settings WHERE name = ?", {name});
  return database.Run(
      "INSERT INTO settings VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE SET "
      "value = excluded.value",
      {name, Blob{name}, Blob{*value}});
}

Result<int64_t> LastAuditSequence(Database& database) {
  BERTH_ASSIGN(const int64_t kept, database.Integer("SELECT max(sequence) FROM audit"));
  BERTH_ASSIGN(const int64_t removed, database.Integer("SELECT highest_audit FROM removed"));
  return std::max(kept, removed);
}

// The numbers begin at random, so that none is mistaken for that of an earlier server.
BatchWriter::BatchWriter(int64_t epoch)
    : epoch_(epoch), commit_number_(int64_t{std::random_device()()} * (int64_t{1} << 30)) {}

Result<> BatchWriter::Write(Database& database,
                            const std::shared_ptr<const control::Batch>& batch) {
  const bool is_repeat = last_batch_.lock() == batch;
  if (!is_repeat) ++commit_number_;
  last_batch_ = batch;
  Result<> result = TransactInEpoch(database, epoch_, [&]() -> Result<> {
    if (is_repeat) {
      // With the fence held, the earlier try is over one way or the other.
      BERTH_ASSIGN(const int64_t stored, database.Integer("SELECT last_commit FROM fence"));
      if (stored == commit_number_) return {};
    }
    BERTH_TRY(database.Run("UPDATE fence SET last_commit = ?", {commit_number_}));
    return WriteRows(database, *batch);
  });
  if (!result) last_audit_.reset();
  return result;
}

Result<> BatchWriter::WriteRows(Database& database, const control::Batch& batch) {
  BERTH_TRY(WriteJobs(database, batch.jobs));
  BERTH_TRY(WriteLogs(database, batch));
  BERTH_TRY(WriteEvents(database, batch.events));
  BERTH_TRY(WriteUsage(database, batch.usage));
  BERTH_TRY(WriteSubmissions(database, batch.submissions));
  for (const auto& [name, value] : batch.settings) BERTH_TRY(WriteSetting(database, name, value));
  return batch.audit.empty() ? Result<>() : WriteAudit(database, batch.audit);
}

Result<> BatchWriter::WriteAudit(Database& database, const std::vector<control::AuditRow>& rows) {
  if (!last_audit_) {
    BERTH_ASSIGN(last_audit_, LastAuditSequence(database));
  }
  Parameters values;
  for (const control::AuditRow& row : rows) {
    Append(values, {++*last_audit_, Micros(row.time), row.user, row.method, row.outcome, row.queue,
                    Signed(row.job), Signed(row.last_job), Blob{row.entry}});
  }
  return database.RunList({"INSERT INTO audit VALUES", "(?, ?, ?, ?, ?, ?, ?, ?, ?)"}, values);
}

}  // namespace berth::store
