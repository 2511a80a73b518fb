#pragma once

#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "base/loop.h"
#include "berth/internal/sizer.pb.h"
#include "control/journal.h"
#include "control/pools/pools.h"
#include "control/roster.h"
#include "sizer/agenda.h"
#include "sizer/provider.h"
#include "sizer/settings.h"

namespace berth::sizer {

inline constexpr std::string_view kMachineSettings = "sizer/machine/";

struct Machine {
  using Record = internal::MachineRecord;

  bool pending() const { return record.state() == Record::PENDING; }
  bool up() const { return record.state() == Record::UP; }
  bool removing() const { return record.state() == Record::REMOVING; }
  // Only ordered: the provider has not heard of it.
  bool queued() const { return pending() && !asked; }

  // All else is lost in a restart.
  Record record;
  std::string join_token;
  Time ordered;
  // When the provider was asked for it.
  std::optional<Time> asked;
  // Its latest state is on disk, and so may be acted on.
  bool durable = false;
  bool in_call = false;
  bool deleting = false;
  bool dismissed = false;
  // Since when the provider should list it, and how many lists in a row have not.
  Time listable_since;
  int misses = 0;
  // Why its creation failed. It may come up all the same.
  std::string failure;
  // What the provider says holds it up.
  std::string problem;
  int failed_deletions = 0;
  Time next_deletion;

  // These are for whoever watches the nodes. The first is good for one review, and may be null.
  const control::PoolNode* node = nullptr;
  std::optional<Time> away_since;
  std::optional<Time> idle_since;
  bool late = false;
  Time reopened;
};

// One pool's machines: their records, and the calls that make the provider agree with them. Nothing
// is asked of the provider before it is on disk. It also cleans: a listed machine that has one of
// the pool's names and no record is deleted.
class Machines {
 public:
  struct Parts {
    Loop& loop;
    control::Journal& journal;
    control::Roster& roster;
    std::mt19937_64& random;
    std::string install_id;
    // A call has returned, or a record has become durable.
    Task on_change;
    // Logs only what goes wrong.
    bool quiet = false;
  };

  Machines(Parts parts, std::string pool);

  // Calls that are under way end with the provider that began them.
  void Configure(const SizingSettings& settings, std::unique_ptr<Provider> provider,
                 Rendezvous rendezvous);
  void Restore(const std::string& name, const Machine::Record& record);

  // Returns the new machine's name.
  std::string Order();
  void MarkUp(const std::string& name);
  // Dismisses its agent and deletes it, once that decision is durable. Its node must take no work
  // from now on.
  void Remove(const std::string& name, std::string_view why);
  // Removes a machine that did not come up, and orders another after a pause.
  void Replace(const std::string& name, const std::string& why);
  // Begins the calls that are due.
  void Act(Agenda& agenda);

  const SizingSettings& settings() const { return settings_; }
  bool adds_agents() const { return provider_->adds_agents(); }
  // Records are changed only through the methods above.
  std::map<std::string, Machine>& all() { return machines_; }
  const std::map<std::string, Machine>& all() const { return machines_; }
  // Why creations keep failing. Empty if they do not.
  std::string Failure() const;

 private:
  void Save(const std::string& name, Machine& machine);
  void Forget(const std::string& name);
  Duration Pause(int failures) const;
  // Wraps a callback, so that it is dropped with this object and its call is counted.
  template <typename Handler>
  auto Call(Handler handler);

  void Create(const std::string& name, Machine& machine);
  void OnCreated(const std::string& name, const Result<>& result);
  void NoteFailure(Time asked, const std::string& why);
  void Delete(const std::string& name, Machine& machine);
  void OnDeleted(const std::string& name, bool was_created, const Result<>& result);
  Duration ListInterval() const;
  void List();
  void OnListed(Time asked, const std::vector<Listed>& listed);
  void OnSeen(const Listed& listed);
  bool IsOwn(std::string_view name) const;

  Parts parts_;
  std::string pool_;
  SizingSettings settings_;
  Rendezvous rendezvous_;
  std::map<std::string, Machine> machines_;

  // Creations that were asked for together fail as one.
  int failures_ = 0;
  std::string failure_;
  Time failed_at_;
  // The last failure was of the call itself. Otherwise a call that succeeds proves nothing.
  bool call_failed_ = false;
  int setbacks_ = 0;
  Time next_creation_;

  bool listing_ = false;
  // The list that is under way may still name these.
  std::set<std::string> just_deleted_;
  std::optional<Time> listed_at_;
  std::string list_failure_;

  int calls_ = 0;
  std::unique_ptr<Provider> provider_;
  std::vector<std::unique_ptr<Provider>> former_providers_;
  std::shared_ptr<void> alive_ = std::make_shared<bool>();
};

}  // namespace berth::sizer
