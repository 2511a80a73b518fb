#include "store/expiry.h"

#include <algorithm>

#include "store/uploads.h"

namespace berth::store {
namespace {

constexpr int64_t kRowsAtOnce = 1000;

struct EndedJob {
  int64_t id = 0;
  // The sequences of its output, or 0.
  int64_t first_chunk = 0;
  int64_t last_chunk = 0;
  bool has_tasks = false;
};

Result<std::vector<EndedJob>> EndedBefore(Database& database, Time time, bool output_expired) {
  std::vector<EndedJob> jobs;
  BERTH_TRY(database.Run(
      "SELECT id, (SELECT sequence FROM logs WHERE job = jobs.id ORDER BY 1 LIMIT 1), "
      "(SELECT sequence FROM logs WHERE job = jobs.id ORDER BY 1 DESC LIMIT 1), "
      "(SELECT 1 FROM jobs AS task WHERE task.array_id > 0 AND task.array_id = jobs.id "
      "ORDER BY task.array_index LIMIT 1) "
      "FROM jobs WHERE ended > 0 AND array_id = 0 AND output_expired = ? AND ended < ? "
      "ORDER BY ended LIMIT ?",
      {int64_t{output_expired}, Micros(time), kRowsAtOnce}, [&jobs](const Row& row) {
        jobs.push_back({row.Integer(0), row.Integer(1), row.Integer(2), row.Integer(3) != 0});
        return true;
      }));
  return jobs;
}

// Each of these deletes no more rows than `allowance`, and lowers that by what it did.

Result<> DeleteOutput(Database& database, Time before, int64_t& allowance) {
  BERTH_ASSIGN(const auto jobs, EndedBefore(database, before, /*output_expired=*/false));
  for (const EndedJob& job : jobs) {
    const int64_t chunks = std::min(job.last_chunk - job.first_chunk + 1, allowance);
    BERTH_TRY(database.Run("DELETE FROM logs WHERE job = ? AND sequence < ?",
                           {job.id, job.first_chunk + chunks}));
    allowance -= chunks;
    if (job.first_chunk + chunks > job.last_chunk) {
      BERTH_TRY(database.Run("UPDATE jobs SET output_expired = 1 WHERE id = ?", {job.id}));
    }
    if (allowance == 0) break;
  }
  return {};
}

Result<> DeleteJobs(Database& database, Time before, int64_t& allowance) {
  BERTH_ASSIGN(const auto jobs, EndedBefore(database, before, /*output_expired=*/true));
  std::vector<int64_t> ids;
  for (const EndedJob& job : jobs) {
    if (job.has_tasks) {
      BERTH_ASSIGN(const auto tasks,
                   database.Integers("SELECT id FROM jobs WHERE array_id > 0 AND array_id = ? "
                                     "ORDER BY array_index LIMIT ?",
                                     {job.id, allowance}));
      ids.insert(ids.end(), tasks.begin(), tasks.end());
      allowance -= std::ssize(tasks);
      if (allowance == 0) break;
    }
    ids.push_back(job.id);
    if (--allowance == 0) break;
  }
  if (ids.empty()) return {};

  const Parameters list(ids.begin(), ids.end());
  BERTH_TRY(database.RunList({"DELETE FROM submissions WHERE job IN (", "?", ")"}, list));
  BERTH_TRY(database.RunList({"DELETE FROM job_definitions WHERE id IN (", "?", ")"}, list));
  BERTH_TRY(database.RunList({"DELETE FROM jobs WHERE id IN (", "?", ")"}, list));
  // Their numbers must never be given out again.
  const int64_t highest = std::ranges::max(ids);
  return database.Run("UPDATE removed SET highest_job = ? WHERE highest_job < ?",
                      {highest, highest});
}

// One upload may be large, and so takes all of the allowance. Joining '' to the owner keeps the
// planner off the owner's indexes.
Result<> DeleteUnusedUpload(Database& database, Time before, int64_t& allowance) {
  std::string owner;
  std::string id;
  BERTH_TRY(database.Run(
      "SELECT owner, id FROM uploads WHERE touched < ? AND (SELECT 1 FROM jobs WHERE upload != '' "
      "AND array_id = 0 AND upload = uploads.id AND jobs.owner || '' = uploads.owner "
      "AND output_expired = 0 LIMIT 1) IS NULL LIMIT 1",
      {Micros(before)}, [&](const Row& row) {
        owner = row.Bytes(0);
        id = row.Bytes(1);
        return false;
      }));
  if (id.empty()) return {};
  allowance = 0;
  return DeleteUpload(database, owner, id);
}

// Says how many rows it deleted. It looks only at the oldest, since no index leads from a time to a
// row.
Result<int64_t> DeleteAudit(Database& database, const control::Expiry& expiry) {
  BERTH_ASSIGN(const int64_t newest, database.Integer("SELECT max(sequence) FROM audit"));
  const int64_t last_beyond_limit = newest - Signed(expiry.audit_rows);
  Parameters list;
  int64_t highest = 0;
  BERTH_TRY(database.Run("SELECT sequence, happened FROM audit ORDER BY sequence LIMIT ?",
                         {kRowsAtOnce}, [&](const Row& row) {
                           if (row.Integer(0) <= last_beyond_limit ||
                               row.Integer(1) < Micros(expiry.audit)) {
                             highest = row.Integer(0);
                             list.emplace_back(highest);
                           }
                           return true;
                         }));
  if (list.empty()) return 0;
  BERTH_TRY(database.RunList({"DELETE FROM audit WHERE sequence IN (", "?", ")"}, list));
  BERTH_TRY(database.Run("UPDATE removed SET highest_audit = ? WHERE highest_audit < ?",
                         {highest, highest}));
  return std::ssize(list);
}

}  // namespace

Result<bool> DeleteExpired(Database& database, const control::Expiry& expiry) {
  int64_t allowance = kRowsAtOnce;
  BERTH_TRY(DeleteOutput(database, std::max(expiry.logs, expiry.jobs), allowance));
  if (allowance > 0) BERTH_TRY(DeleteJobs(database, expiry.jobs, allowance));
  if (allowance > 0) BERTH_TRY(DeleteUnusedUpload(database, expiry.uploads, allowance));
  BERTH_ASSIGN(const int64_t audit_rows, DeleteAudit(database, expiry));
  return allowance == 0 || audit_rows > kRowsAtOnce / 2;
}

}  // namespace berth::store
