#include "daemon/reign.h"

#include <utility>

#include "base/boot_time.h"
#include "base/log.h"

namespace berth::daemon {
namespace {

constexpr int kRenewalsInTerm = 14;

}  // namespace

Reign::Reign(store::Leadership& leadership, const Mandate& mandate, v1::Leader self, Duration term,
             std::unique_ptr<Fuse> fuse)
    : leadership_(leadership),
      epoch_(mandate.epoch),
      term_(term),
      fuse_(std::move(fuse)),
      self_(std::move(self)),
      thread_([this] { Keep(); }) {}

Reign::~Reign() {
  {
    const std::scoped_lock lock(mutex_);
    is_over_ = true;
    fuse_.reset();
  }
  ended_.notify_one();
  thread_.join();
  // Without addresses, standbys can tell this from a jump of the database's clock.
  const Result<bool> cleared = leadership_.Renew(epoch_, "", term_);
  const Result<> released =
      cleared ? leadership_.Release(epoch_) : std::unexpected(cleared.error());
  if (!released) LogWarning("a standby must wait for the lead: {}", released.error().message);
}

v1::Leader Reign::self() const {
  const std::scoped_lock lock(mutex_);
  v1::Leader self = self_;
  self.set_epoch(epoch_);
  return self;
}

void Reign::Announce(const std::string& listen, const std::string& grpc_listen) {
  const std::scoped_lock lock(mutex_);
  self_.set_listen(listen);
  self_.set_grpc_listen(grpc_listen);
}

void Reign::NoteProgress() {
  const std::scoped_lock lock(mutex_);
  last_progress_ = SinceBoot();
}

void Reign::Abdicate(std::string_view why) {
  LogWarning("giving up the lead: {}", why);
  const std::scoped_lock lock(mutex_);
  if (fuse_) fuse_->Blow();
}

void Reign::Keep() {
  bool is_failing = false;
  std::unique_lock lock(mutex_);
  while (!ended_.wait_for(lock, term_ / kRenewalsInTerm, [this] { return is_over_; })) {
    const Duration asked = SinceBoot();
    // The fuse comes first, since the log may be what is stuck.
    if (last_progress_ && asked - *last_progress_ > kLongestStall) return fuse_->Blow();
    const std::string addresses = self_.SerializeAsString();
    lock.unlock();
    const Result<bool> held = leadership_.Renew(epoch_, addresses, term_);
    if (std::exchange(is_failing, !held) != !held) {
      held ? LogInfo("the database answers again")
           : LogWarning("cannot renew the lead: {}", held.error().message);
    }
    lock.lock();
    if (is_over_ || !held) continue;
    if (!*held) return fuse_->Blow();
    fuse_->Extend(asked + ActingTime(term_));
  }
}

}  // namespace berth::daemon
