#pragma once

#include <optional>
#include <string>

#include "berth/v1/api.pb.h"
#include "store/leadership.h"

namespace berth::daemon {

// The part of a term in which its holder acts. The rest is for requests that are on their way.
inline Duration ActingTime(Duration term) { return term * 4 / 5; }

// What a server has won.
struct Mandate {
  int64_t epoch = 0;
  // It may act until then, as SinceBoot counts.
  Duration deadline{};
};

// One server's tries to lead a database.
class Candidate {
 public:
  // `seat` is the same only for processes of which no two live at once.
  Candidate(store::Leadership& leadership, std::string seat, v1::Leader self, Duration term);

  // Blocks for a few seconds at most. Empty while another leads. A failure other than kUnavailable
  // means that this server must never lead beside that one, or on that database.
  Result<std::optional<Mandate>> Try();

  // As of the last try.
  const std::optional<v1::Leader>& leader() const { return leader_; }

 private:
  Result<> Follow(const store::Lease& lease);

  store::Leadership& leadership_;
  const std::string seat_;
  const std::string holder_;
  const v1::Leader self_;
  const Duration term_;
  std::optional<v1::Leader> leader_;
  // When the lease that was last seen ends, as SinceBoot counts.
  Duration seen_end_{};
};

}  // namespace berth::daemon
