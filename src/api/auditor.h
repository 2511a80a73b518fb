#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "api/call.h"
#include "control/audit.h"

namespace berth::api {

// Puts calls in the audit trail that changed nothing in the store, and so left no entry themselves.
// Past so many failures a minute it only counts them, so that a flood cannot push out the rest.
class Auditor {
 public:
  static constexpr Duration kWindow = std::chrono::minutes(1);
  static constexpr uint32_t kMostOfOneCaller = 60;
  // Of all known callers, and apart from that of all strangers.
  static constexpr uint32_t kMostOfAll = 200;

  using Write = std::function<void(const control::Deed&)>;
  // Adds the queue and the array of the deed's job, if there is such a job.
  using Locate = std::function<void(control::Deed, const Write&)>;

  Auditor(Loop& loop, control::Journal& journal, Locate locate)
      : loop_(loop), journal_(journal), locate_(std::move(locate)) {}

  // `caller` has no name if they are unknown. `request` is null if it was not read, and `error`
  // if the call succeeded.
  void Record(const control::Principal& caller, const std::string& method, const Message* request,
              const Error* error);

 private:
  // A user, or a stranger's address.
  using Source = std::pair<std::string, std::string>;
  struct Tally {
    uint32_t recorded = 0;
    // By outcome.
    std::map<std::string, uint64_t> left_out;
  };

  bool HasRoomFor(const control::Principal& caller, const std::string& outcome);
  void CloseWindow();

  Loop& loop_;
  control::Journal& journal_;
  Locate locate_;
  std::map<Source, Tally> tallies_;
  uint32_t of_known_ = 0;
  uint32_t of_strangers_ = 0;
  Subscription window_;
};

}  // namespace berth::api
