#include "store/reads.h"

#include <algorithm>

#include "store/conditions.h"

namespace berth::store {
namespace {

using std::chrono::sys_days;

int64_t DayNumber(sys_days day) { return day.time_since_epoch().count(); }

template <typename Message>
Result<Message> Parse(const Database& database, const std::string& bytes) {
  Message message;
  if (message.ParseFromString(bytes)) return message;
  return Fail(ErrorCode::kInternal, "a {} in {} is damaged: restore the database from a backup",
              Message::descriptor()->name(), database.name());
}

// Those between `after` and `before`.
Conditions ChunksOf(const control::LogQuery& query, int64_t after, int64_t before, size_t limit) {
  Conditions chunks{
      "SELECT sequence, attempt, role, rank, stream, data, array_index FROM logs "
      "WHERE job = ? AND sequence > ? AND sequence < ?",
      {Signed(query.job), after, before}};
  // A partial index is used only if the statement repeats its condition.
  if (query.index) chunks.Require("array_index >= 0 AND array_index = ?", int64_t{*query.index});
  if (query.attempt) chunks.Require("(role = '' OR attempt = ?)", int64_t{*query.attempt});
  if (query.role) chunks.Require("(role = '' OR role = ?)", *query.role);
  if (query.rank) chunks.Require("(role = '' OR rank = ?)", int64_t{*query.rank});
  chunks.sql += query.backwards ? " ORDER BY sequence DESC LIMIT ?" : " ORDER BY sequence LIMIT ?";
  chunks.parameters.emplace_back(Signed(limit));
  return chunks;
}

v1::LogChunk ToChunk(const Row& row) {
  v1::LogChunk chunk;
  chunk.set_sequence(row.Integer(0));
  chunk.set_attempt(row.Integer(1));
  chunk.set_role(row.Bytes(2));
  chunk.set_rank(row.Integer(3));
  chunk.set_stream(static_cast<v1::LogChunk::Stream>(row.Integer(4)));
  chunk.set_data(row.Bytes(5));
  if (row.Integer(6) >= 0) chunk.set_index(row.Integer(6));
  return chunk;
}

}  // namespace

Result<control::StoredState> SelectState(Database& database) {
  control::StoredState state;
  BERTH_ASSIGN(const int64_t kept, database.Integer("SELECT max(id) FROM jobs"));
  BERTH_ASSIGN(const int64_t removed, database.Integer("SELECT highest_job FROM removed"));
  state.last_job = std::max(kept, removed);
  BERTH_ASSIGN(state.last_event, database.Integer("SELECT max(sequence) FROM events"));
  BERTH_TRY(database.Run("SELECT exact_name, value FROM settings", {}, [&state](const Row& row) {
    state.settings[row.Bytes(0)] = row.Bytes(1);
    return true;
  }));
  return state;
}

// PostgreSQL sends all the rows that are asked for, so their number follows the sizes seen so far.
Result<std::vector<v1::LogChunk>> SelectLogs(Database& database, const control::LogQuery& query) {
  constexpr size_t kFirstPage = 8;
  constexpr size_t kLargestPage = 1024;
  std::vector<v1::LogChunk> chunks;
  size_t bytes = 0;
  int64_t after = Signed(query.after);
  int64_t before = INT64_MAX;
  for (size_t page = kFirstPage;;) {
    const size_t if_full = chunks.size() + page;
    const Conditions select = ChunksOf(query, after, before, page);
    BERTH_TRY(database.Run(select.sql, select.parameters, [&](const Row& row) {
      bytes += chunks.emplace_back(ToChunk(row)).data().size();
      return bytes < query.byte_limit;
    }));
    if (chunks.size() < if_full || bytes >= query.byte_limit) return chunks;
    (query.backwards ? before : after) = Signed(chunks.back().sequence());
    const size_t usual_size = bytes / chunks.size() + 1;
    page = std::min((query.byte_limit - bytes) / usual_size, kLargestPage - 1) + 1;
  }
}

Result<std::vector<v1::Event>> SelectEvents(Database& database, uint64_t after, size_t limit) {
  std::vector<v1::Event> events;
  BERTH_TRY(database.Run("SELECT event FROM events WHERE sequence > ? ORDER BY sequence LIMIT ?",
                         {Signed(after), Signed(limit)}, [&](const Row& row) -> Result<bool> {
                           BERTH_ASSIGN(events.emplace_back(),
                                        Parse<v1::Event>(database, row.Bytes(0)));
                           return true;
                         }));
  return events;
}

Result<std::vector<control::UsageRow>> SelectUsage(Database& database, sys_days first,
                                                   sys_days last) {
  std::vector<control::UsageRow> rows;
  BERTH_TRY(database.Run(
      "SELECT day, queue, owner, gpu_seconds, cpu_seconds FROM usage WHERE day BETWEEN ? AND ?",
      {DayNumber(first), DayNumber(last)}, [&rows](const Row& row) {
        rows.push_back({sys_days(std::chrono::days(row.Integer(0))), row.Bytes(1), row.Bytes(2),
                        row.Real(3), row.Real(4)});
        return true;
      }));
  return rows;
}

Result<std::vector<control::AuditRow>> SelectAudit(Database& database,
                                                   const control::AuditQuery& query) {
  std::vector<control::AuditRow> rows;
  if (query.queues && query.queues->empty()) return rows;
  Conditions select{
      "SELECT sequence, happened, caller, method, outcome, queue, job, last_job, entry FROM audit "
      "WHERE sequence <= ?",
      {Signed(query.highest_sequence)}};
  if (query.since) select.Require("happened >= ?", Micros(*query.since));
  if (query.until) select.Require("happened < ?", Micros(*query.until));
  select.RequireName("caller", query.user);
  select.RequireName("method", query.method);
  select.RequireName("outcome", query.outcome);
  if (query.failures_only) select.sql += " AND outcome != 'ok'";
  if (query.queues) select.RequireOneOf("queue", *query.queues);
  if (query.job != 0) select.Require("? BETWEEN job AND last_job", Signed(query.job));
  select.sql += " ORDER BY sequence DESC LIMIT ?";
  select.parameters.emplace_back(Signed(query.limit));
  BERTH_TRY(database.Run(select.sql, select.parameters, [&rows](const Row& row) {
    rows.push_back({.sequence = static_cast<uint64_t>(row.Integer(0)),
                    .time = Time(Duration(row.Integer(1))),
                    .user = row.Bytes(2),
                    .method = row.Bytes(3),
                    .outcome = row.Bytes(4),
                    .queue = row.Bytes(5),
                    .job = static_cast<control::JobId>(row.Integer(6)),
                    .last_job = static_cast<control::JobId>(row.Integer(7)),
                    .entry = row.Bytes(8)});
    return true;
  }));
  return rows;
}

Result<std::vector<FoundSubmission>> SelectSubmissions(Database& database,
                                                       const std::vector<SubmissionKey>& keys) {
  Parameters list;
  int64_t place = 0;
  for (const auto& [owner, key] : keys) list.insert(list.end(), {place++, owner, Blob{key}});
  std::vector<FoundSubmission> found(keys.size());
  BERTH_TRY(
      database.RunList({.item = "SELECT ?, record FROM submissions WHERE owner = ? AND key = ?",
                        .separator = " UNION ALL "},
                       list, [&](const Row& row) -> Result<bool> {
                         BERTH_ASSIGN(found.at(row.Integer(0)),
                                      Parse<internal::SubmissionRecord>(database, row.Bytes(1)));
                         return true;
                       }));
  return found;
}

}  // namespace berth::store
