#pragma once

#include "control/store.h"
#include "store/database.h"

namespace berth::store {

// No value deletes the setting.
Result<> WriteSetting(Database& database, const std::string& name,
                      const std::optional<std::string>& value);

// Of the entries that are kept and those that were removed. 0 if there has been none.
Result<int64_t> LastAuditSequence(Database& database);

// The SQL behind control::Store::Commit. It blocks.
class BatchWriter {
 public:
  explicit BatchWriter(int64_t epoch);

  Result<> Write(Database& database, const std::shared_ptr<const control::Batch>& batch);

 private:
  Result<> WriteRows(Database& database, const control::Batch& batch);
  Result<> WriteAudit(Database& database, const std::vector<control::AuditRow>& rows);

  int64_t epoch_;
  // Stored with each batch, which tells later whether one that failed was stored after all.
  int64_t commit_number_;
  std::weak_ptr<const control::Batch> last_batch_;
  // Unset until it has been read, and again after a failure.
  std::optional<int64_t> last_audit_;
};

}  // namespace berth::store
