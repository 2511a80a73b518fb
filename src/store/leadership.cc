#include "store/leadership.h"

#include "store/fence.h"
#include "store/migrations.h"

namespace berth::store {
namespace {

// A lease that was released expires at 0.
Result<bool> Extend(Database& database, int64_t epoch, const std::string& addresses,
                    Duration term) {
  BERTH_ASSIGN(const int64_t extended,
               database.Integer(fmt::format("UPDATE lease SET addresses = ?, expires = {} + ? "
                                            "WHERE epoch = ? AND expires > 0 RETURNING 1",
                                            database.clock()),
                                {Blob{addresses}, int64_t{term.count()}, epoch}));
  return extended != 0;
}

}  // namespace

Leadership::Leadership(const Location& location)
    : database_(MakeDatabase(location, Patience::kForLease)) {}

Leadership::~Leadership() = default;

Result<Lease> Leadership::Read() {
  BERTH_ASSIGN(const int64_t version, KnownVersion(*database_));
  if (version == 0) return Lease();
  return SelectLease(*database_);
}

Result<Lease> Leadership::Acquire(const std::string& holder, const std::string& addresses,
                                  Duration term) {
  Database& database = *database_;
  const auto is_anothers = [&holder](const Lease& lease) {
    return lease.remaining > Duration::zero() && lease.holder != holder;
  };
  // A standby only reads, and so never holds up the leader.
  BERTH_ASSIGN(Lease lease, Read());
  if (is_anothers(lease)) return lease;

  BERTH_TRY(database.Transact([&]() -> Result<> {
    // Tables that exist are migrated only once their former leader is fenced off.
    BERTH_TRY(MakeTablesIfMissing(database));
    BERTH_ASSIGN(lease, LockLease(database));
    if (is_anothers(lease)) return {};
    bool is_renewed = false;
    if (lease.holder == holder) {
      BERTH_ASSIGN(is_renewed, Extend(database, lease.epoch, addresses, term));
    }
    if (!is_renewed) {
      BERTH_TRY(BeginEpoch(database, lease.epoch + 1));
      BERTH_TRY(
          database.Run(fmt::format("UPDATE lease SET holder = ?, addresses = ?, expires = {} + ?",
                                   database.clock()),
                       {Blob{holder}, Blob{addresses}, int64_t{term.count()}}));
    }
    BERTH_ASSIGN(lease, SelectLease(database));
    return {};
  }));
  return lease;
}

Result<bool> Leadership::Renew(int64_t epoch, const std::string& addresses, Duration term) {
  return Extend(*database_, epoch, addresses, term);
}

Result<> Leadership::Release(int64_t epoch) {
  return database_->Run("UPDATE lease SET expires = 0 WHERE epoch = ?", {epoch});
}

}  // namespace berth::store
