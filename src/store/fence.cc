#include "store/fence.h"

namespace berth::store {

Result<Lease> SelectLease(Database& database) {
  Lease lease;
  BERTH_TRY(database.Run(
      fmt::format("SELECT epoch, holder, addresses, expires - {} FROM lease", database.clock()), {},
      [&lease](const Row& row) {
        lease = {row.Integer(0), row.Bytes(1), row.Bytes(2),
                 Duration(std::max<int64_t>(row.Integer(3), 0))};
        return true;
      }));
  return lease;
}

Result<Lease> LockLease(Database& database) {
  BERTH_TRY(database.Run("UPDATE lease SET epoch = epoch"));
  return SelectLease(database);
}

Result<> BeginEpoch(Database& database, int64_t epoch) {
  // Every write begins at the fence, so a leader that froze in the middle of one is found there.
  BERTH_TRY(database.EndWritersOf("fence"));
  BERTH_TRY(database.Run("UPDATE fence SET epoch = ?, writer = ?", {epoch, epoch}));
  return database.Run("UPDATE lease SET epoch = ?, expires = 0", {epoch});
}

Result<> TransactInEpoch(Database& database, int64_t epoch, const Database::Work& work) {
  Result<> result = database.Transact([&]() -> Result<> {
    // The table's CHECK refuses another epoch, so there is no answer to wait for.
    BERTH_TRY(database.Run("UPDATE fence SET writer = ?", {epoch}));
    return work();
  });
  if (result || result.error().code != ErrorCode::kConflict) return result;
  return Fail(ErrorCode::kConflict, "another server has taken over the database {}",
              database.name());
}

}  // namespace berth::store
