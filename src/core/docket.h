#pragma once

// The last pass's reservations, while they await their turn in this one.

#include <optional>
#include <utility>
#include <vector>

#include "core/state.h"

namespace berth::core {

class Docket {
 public:
  // Puts some of them in force, as they stand, for as long as it lives.
  class Interim {
   public:
    explicit Interim(Docket& docket) : docket_(docket) {}
    Interim(const Interim&) = delete;
    Interim& operator=(const Interim&) = delete;
    ~Interim();

    // Just the promises of this tier and above, other than the job's own. Gives their nodes.
    NodeSet AddPromises(const Job& job, const Tier& tier);
    void AddAllBut(const Job& job);
    bool empty() const { return jobs_.empty(); }

   private:
    bool Add(const Reservation& reservation, bool strict);

    Docket& docket_;
    std::vector<const Job*> jobs_;
  };

  explicit Docket(State& state) : state_(state) {}

  // Takes all reservations out of force, and adds those that were imported.
  void Recall();

  // The tier of the first that is kept, if any is.
  std::optional<Tier> NextTier() const {
    return kept_.empty() ? std::nullopt : std::optional(kept_.back().tier);
  }
  // The job of that one, whose turn has come.
  Job& Call();

  // Null, or a new one, if the job has none here.
  const Reservation* Find(const Job& job) const;
  Reservation Take(Job& job);

  // Whether one that was in force for an interim has since given up its nodes.
  bool InterimHasMoved() const;

 private:
  State& state_;
  // Those that keep their turn, last first, and those that are resumed only if their job is first
  // again.
  std::vector<Reservation> kept_;
  std::vector<Reservation> movable_;
  std::vector<std::pair<const Job*, NodeSet>> interims_;
};

}  // namespace berth::core
