#pragma once

#include <map>
#include <string>
#include <vector>

#include "control/job_record.h"
#include "control/journal.h"
#include "control/rules.h"
#include "monitor/courier.h"
#include "monitor/sheet.h"

namespace berth::monitor {

// Tells webhooks of jobs' ends. A notice is stored in the same commit as the end, and removed once
// it is delivered, so each arrives at least once whichever server then leads.
class Webhooks {
 public:
  // How many notices may wait: for one webhook, and for the URLs that one user gives within one.
  static constexpr size_t kMostWaiting = 10'000;
  static constexpr size_t kMostWaitingForUser = 1'000;
  // The same for the tries that are under way.
  static constexpr int kMostInFlight = 4;

  Webhooks(Loop& loop, Courier& courier) : loop_(loop), courier_(courier) {}

  // Takes up the stored notices. `rules` are read from the loop's next turn on.
  void Attach(const control::Rules& rules, control::Journal& journal,
              const control::StoredState& stored);
  // `event` is the number of the move's event.
  void OnMoved(const control::JobRecord& job, uint64_t event);

  // For each webhook whose latest try failed. Those to URLs that jobs gave do not count.
  std::vector<std::string> Problems() const;
  void Report(Sheet& sheet) const;

 private:
  struct Waiting {
    // A serialised Notice.
    std::string bytes;
    int tries = 0;
  };
  // Each has its own bounds and its own pace, so that no receiver delays another's notices.
  struct Lane {
    // By when each is due.
    std::multimap<Time, Waiting> waiting;
    // With those that are in flight or not durable yet.
    size_t size = 0;
    int in_flight = 0;
    bool overflows = false;
    Time rests_until;
    Subscription timer;
  };
  // The webhook, and the owner if the job gave the URL.
  using LaneKey = std::pair<std::string, std::string>;
  struct Outcomes {
    double delivered = 0;
    double failed = 0;
    double dropped = 0;
    std::string problem;
  };

  static LaneKey KeyOf(const internal::Notice& notice);
  void Add(const internal::Notice& notice);
  void Queue(const LaneKey& key, Waiting waiting, Time due);
  void Advance(const LaneKey& key);
  void Try(const LaneKey& key, Waiting waiting);
  void OnTried(const internal::Notice& notice, Waiting waiting, const Result<Receipt>& receipt);
  void Drop(const internal::Notice& notice, std::string_view why);
  void Forget(const internal::Notice& notice);
  const v1::WebhookConfig* FindWebhook(const internal::Notice& notice) const;

  Loop& loop_;
  Courier& courier_;
  const control::Rules* rules_ = nullptr;
  control::Journal* journal_ = nullptr;
  std::map<LaneKey, Lane> lanes_;
  std::map<std::string, Outcomes> outcomes_;
};

}  // namespace berth::monitor
