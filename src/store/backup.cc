#include "store/backup.h"

#include "base/secrets.h"
#include "store/batch_writer.h"
#include "store/copies.h"

namespace berth::store {
namespace {

constexpr size_t kLineageLength = 8;

// It names its columns, since a copy may be of any schema version.
Result<> EndAuditTrailWith(Database& database, const v1::AuditEntry& entry) {
  BERTH_ASSIGN(const int64_t last, LastAuditSequence(database));
  const Time time(std::chrono::seconds(entry.time().seconds()) +
                  Duration(entry.time().nanos() / 1000));
  const std::string bytes = entry.SerializeAsString();
  return database.Run(
      "INSERT INTO audit (sequence, happened, caller, method, outcome, queue, job, last_job, "
      "entry) "
      "VALUES (?, ?, ?, ?, ?, '', 0, 0, ?)",
      {last + 1, Micros(time), entry.user(), entry.method(), entry.outcome(), Blob{bytes}});
}

}  // namespace

Result<> BackUp(const Location& source, const std::string& path) {
  BERTH_ASSIGN(const auto database, FindDatabase(source, Patience::kEndless));
  return CopyToFile(*database, path);
}

Result<> Restore(const std::string& path, const Location& target, const v1::AuditEntry& entry) {
  BERTH_ASSIGN(const auto file, FindDatabase(Location::OfFile(path), Patience::kEndless));
  const auto copy = MakeDatabase(target, Patience::kEndless);
  return CopyFromFile(*file, *copy, [&]() -> Result<> {
    BERTH_TRY(WriteSetting(*copy, kLineageSetting, RandomText(kLineageLength)));
    return EndAuditTrailWith(*copy, entry);
  });
}

Result<> Move(const std::string& path, const Location& target, const v1::AuditEntry& entry) {
  BERTH_ASSIGN(const auto file, FindDatabase(Location::OfFile(path), Patience::kEndless));
  BERTH_ASSIGN(const int64_t version, KnownVersion(*file));
  if (version > 0) BERTH_TRY(RefuseIfMoved(*file));
  const auto copy = MakeDatabase(target, Patience::kEndless);
  BERTH_TRY(CopyFromFile(*file, *copy, [&] { return EndAuditTrailWith(*copy, entry); }));
  if (const Result<> marked = MarkAsMoved(*file, target); !marked) {
    return Fail(marked.error().code, "{} has all the data, but start no server without it: {}",
                target.name(), marked.error().message);
  }
  return {};
}

bool WasMoved(const std::string& path) {
  const Result<> in_place = RefuseIfMoved(*MakeDatabase(Location::OfFile(path), Patience::kUsual));
  return !in_place && in_place.error().code == ErrorCode::kRefused;
}

}  // namespace berth::store
