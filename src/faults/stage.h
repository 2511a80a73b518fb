#pragma once

#include <fmt/format.h>

#include <bitset>
#include <functional>
#include <string_view>

#include "core/testing/dice.h"
#include "faults/history.h"
#include "faults/tally.h"
#include "faults/timeline.h"

namespace berth::faults {

using namespace std::chrono_literals;

// Takes the lines of a trace.
using TraceSink = std::function<void(std::string_view)>;

// What all parts of one world share. No expression may throw its dice twice in an order that the
// language leaves open, or a seed would mean another world to another compiler.
class Stage {
 public:
  // `trace` may be null.
  Stage(uint64_t seed, TraceSink trace);

  Duration now() const { return timeline.now(); }
  Duration Between(Duration least, Duration most) {
    return least + Duration(dice.Below((most - least).count() + 1));
  }

  // Each world has only some kinds of fault, so that common ones do not hide what rare ones do.
  bool Has(Kind kind) const { return stormy_ && kinds_[static_cast<size_t>(kind)]; }
  // Whether a fault that comes once in so many times comes now. It is then counted.
  bool Strikes(Kind fault, int64_t one_in, std::string_view who);
  void Count(Kind fault, std::string_view who);
  // Calls `mend` when a fault that lasts this long is over.
  void Lasts(Duration length, Task mend);
  bool stormy() const { return stormy_; }
  void EndStorm() { stormy_ = false; }

  bool traces() const { return trace_ != nullptr; }
  template <typename... Args>
  void Note(std::string_view who, fmt::format_string<Args...> format, Args&&... args) {
    if (traces()) Write(who, fmt::format(format, std::forward<Args>(args)...));
  }

  core::Dice dice;
  Timeline timeline;
  Tally tally;
  History history;

 private:
  void Write(std::string_view who, std::string_view text);

  TraceSink trace_;
  std::bitset<kKinds> kinds_;
  bool stormy_ = true;
};

}  // namespace berth::faults
