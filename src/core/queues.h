#pragma once

// The tree of queues, the users in them, and what each has used.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "core/cluster.h"
#include "core/form.h"
#include "core/job.h"
#include "core/names.h"
#include "core/policy.h"
#include "core/views.h"

namespace berth::core {

// Something that a quota counts: a resource, or the GPUs of one type.
struct Dimension {
  ResourceId resource = 0;
  std::string gpu_type;
  std::vector<bool> products;  // whether each is of that type
  bool guaranteed = false;     // to some queue
};

struct Bound {
  size_t dimension = 0;
  int64_t amount = 0;
};

struct Tally {
  Usage used;
  // What claimants were promised, less what stopping jobs hold.
  Usage shift;
  // Counts against limits but not against guarantees. Reservations come and go within a pass, and
  // work that was within its guarantee only some of the time could be evicted for ever.
  Usage reserved;
};

// Use that decays. All meters share one scale, which grows instead of their values shrinking.
struct Meter {
  double value = 0;
  double rate = 0;  // the part of the cluster in use
  double read_at = 0;
};

// Where the first job of a line stands among its user's: lower goes first.
struct Standing {
  int64_t negated_priority = 0;
  double key = 0;
  Time submitted;
  JobId id = 0;

  auto operator<=>(const Standing&) const = default;
};

struct QueueState {
  Queue config;
  bool listed = false;
  QueueState* parent = nullptr;  // null for the root, which stands above the top-level queues
  uint32_t number = 0;
  int depth = 0;
  const Setting* setting = nullptr;
  std::vector<Bound> guarantee;
  // The guarantee by dimension, where that of GPUs of some type also counts as one of GPUs.
  Quantities owed;
  std::vector<Bound> limit;
  std::vector<Bound> user_limit;
  // It or a queue above it has a limit of either kind, and a guarantee.
  bool limited = false;
  bool guaranteed = false;
  Tally tally;
  // By dimension: its own work that cannot be evicted, and what its children have or are owed.
  Quantities committed;
  // The part of its own such work that is stopping.
  Usage leaving;
  Meter meter;
  TextMap<std::unique_ptr<Account>> accounts;

  bool Contains(const QueueState* other) const;
  // The top-level queue that contains it.
  const QueueState& Top() const { return depth > 1 ? parent->Top() : *this; }
};

// One user in one queue.
struct Account {
  QueueState* queue = nullptr;
  std::string user;
  uint64_t user_hash = 0;
  // The same user in the queue above; null at the top.
  Account* parent = nullptr;
  Tally tally;  // with the queues below
  Quantities own;
  Meter meter;
  int64_t waiting = 0;
  int64_t running = 0;

  std::map<Standing, Line*> lines;
  uint32_t position = 0;  // among the accounts that have lines
  Time next_ageing = kNever;
};

class Queues {
 public:
  Queues(Cluster& cluster, Forms& forms);

  // Keeps decayed use, and forgets all charges and promises: make them again.
  void Configure(const Policy& policy);

  QueueState& Find(std::string_view queue);
  Account& Find(QueueState& queue, std::string_view user);
  QueueState& root() { return *all_[0]; }
  // By number, beginning with the root.
  const std::vector<std::unique_ptr<QueueState>>& all() const { return all_; }
  const std::vector<Account*>& accounts() const { return accounts_; }

  const std::vector<Dimension>& dimensions() const { return dimensions_; }
  bool has_guarantees() const { return has_guarantees_; }
  bool has_types() const { return has_types_; }
  int64_t Measure(size_t dimension, const Usage& usage);
  // What the commitments of `above` would grow by, if this much more could not be evicted.
  static int64_t CommitmentFor(const QueueState& queue, const QueueState& above, size_t dimension,
                               int64_t amount);

  // With a sign of -1, each takes back what it did with 1.
  void Charge(const Job& job, const Slot& slot, int sign);
  void Charge(const Job& job, int sign);
  void Promise(const Job& job, const Usage& usage, int sign);
  void Reserve(const Job& job, const Usage& usage, int sign);
  void CountAsStopping(const Job& job, const Usage& usage, int sign);
  // Takes the stopping jobs out of the commitments.
  void ImagineSettled(int sign);

  // Sets the time for all that follows.
  void Advance(Time now);
  // Decayed use, plus a little for what runs now, so that turns are taken within one pass too.
  // Comparable between siblings, be they users or queues.
  double Burden(const Account& account) const;
  double Burden(const QueueState& queue) const;
  // In seconds of the whole cluster.
  double Decayed(const Meter& meter) const { return Read(meter) / scale_; }
  void AddUse(Account& account, double seconds, Duration age);

 private:
  void Link(QueueState& queue);
  Quantities OwedTo(const QueueState& queue) const;
  std::vector<Bound> BoundsOf(const Quota& quota, bool guarantee);
  void Shift(const Job& job, const Usage& usage, int sign);
  void Commit(const Job& job, const Usage& usage, int sign);
  double Read(const Meter& meter) const {
    return meter.value + (meter.rate * (sum_ - meter.read_at));
  }
  void Move(Meter& meter, double value, double rate) const;
  void Rate(Account& account);
  void Rescale();

  Cluster& cluster_;
  Forms& forms_;
  TextMap<QueueState*> by_name_;
  std::vector<std::unique_ptr<QueueState>> all_;
  std::vector<Account*> accounts_;
  std::vector<Dimension> dimensions_;
  bool has_guarantees_ = false;
  bool has_types_ = false;

  Duration half_life_;
  std::optional<Time> origin_;
  Time now_;
  double scale_ = 1;  // doubles with every half-life since `origin_`
  double sum_ = 0;    // its integral over time
  uint64_t rated_at_ = 0;
};

// What the job's replicas in these slots use, unless they have ended.
Usage UsageOf(const Slots& slots);

}  // namespace berth::core
