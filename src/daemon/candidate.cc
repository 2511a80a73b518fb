#include "daemon/candidate.h"

#include <utility>

#include "base/boot_time.h"
#include "base/secrets.h"
#include "base/text.h"
#include "daemon/server_options.h"

namespace berth::daemon {

Candidate::Candidate(store::Leadership& leadership, std::string seat, v1::Leader self,
                     Duration term)
    : leadership_(leadership),
      seat_(std::move(seat)),
      holder_(fmt::format("{} {}", seat_, RandomText(8))),
      self_(std::move(self)),
      term_(term) {}

Result<std::optional<Mandate>> Candidate::Try() {
  leader_.reset();
  BERTH_ASSIGN(store::Lease lease, leadership_.Read());
  if (lease.holder.starts_with(seat_ + " ")) {
    // Its holder is this process, or is dead.
    if (lease.holder != holder_) BERTH_TRY(leadership_.Release(lease.epoch));
  } else if (lease.remaining > Duration::zero()) {
    BERTH_TRY(Follow(lease));
    return std::nullopt;
  } else if (!lease.addresses.empty() && SinceBoot() < seen_end_) {
    // The database's clock has jumped ahead. A leader that resigns clears its addresses.
    return std::nullopt;
  }
  const Duration asked = SinceBoot();
  BERTH_ASSIGN(lease, leadership_.Acquire(holder_, self_.SerializeAsString(), term_));
  if (lease.holder == holder_) return Mandate{lease.epoch, asked + ActingTime(term_)};
  BERTH_TRY(Follow(lease));
  return std::nullopt;
}

Result<> Candidate::Follow(const store::Lease& lease) {
  seen_end_ = SinceBoot() + lease.remaining;
  v1::Leader leader;
  // It is resigning, or is no server, but a restore or a move.
  if (!leader.ParseFromString(lease.addresses) || leader.backend().empty()) return {};
  leader.set_epoch(lease.epoch);
  const std::string who = fmt::format("{} (pid {})", Printable(leader.host()), leader.pid());
  if (leader.backend() == kLocalBackend || self_.backend() == kLocalBackend) {
    return Fail(ErrorCode::kConflict,
                "the server on {} uses this database, and the local backend has no standby, which "
                "could not reach its jobs: give every server --backend none, and run `berth agent` "
                "on the machine",
                who);
  }
  if (leader.backend() != self_.backend()) {
    return Fail(ErrorCode::kConflict,
                "the server on {} leads this database with --backend {}: give this one the same, "
                "or a database of its own",
                who, Printable(leader.backend()));
  }
  leader_ = std::move(leader);
  return {};
}

}  // namespace berth::daemon
