#pragma once

// Jobs of a trace that the figures leave out.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace berth::sim {

struct DropCause {
  std::string_view code;
  // Follows "3 jobs".
  std::string_view message;

  auto operator<=>(const DropCause&) const = default;
};

inline constexpr DropCause kNoSize{"no_size", "asked for nothing that the trace counts"};
inline constexpr DropCause kNoSubmitTime{"no_submit_time", "had no submit time"};
inline constexpr DropCause kNoRunTime{"no_run_time", "had no run time"};
inline constexpr DropCause kNoTimeLimit{"no_time_limit", "had no requested time"};
inline constexpr DropCause kNotEnded{"not_ended", "had not ended when the trace was made"};
inline constexpr DropCause kTooLarge{"too_large", "needed more than the whole machine"};
inline constexpr DropCause kNeverFits{"never_fits", "could never start on these nodes"};
inline constexpr DropCause kOverMaxTime{"over_max_time", "asked for over the queue's maximum time"};
inline constexpr DropCause kRefused{"refused", "could not be submitted"};
inline constexpr DropCause kNoRoom{"no_room", "did not fit when offered"};
inline constexpr DropCause kStillWaiting{"still_waiting", "still waited when all else had ended"};

struct Dropped {
  uint32_t count = 0;
  std::string first_job;
  std::string first_detail;
};

using Drops = std::map<DropCause, Dropped>;

void Drop(Drops& drops, const DropCause& cause, std::string_view job, std::string_view detail = "");

}  // namespace berth::sim
