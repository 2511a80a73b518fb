#include "core/waiting_groups.h"

#include <algorithm>
#include <map>

namespace berth::core {
namespace {

void AddToGroup(const Job& first, int64_t jobs, Time oldest, WaitingGroup& group) {
  if (group.jobs == 0) group.queue = first.account->queue->config.name;
  group.jobs += jobs;
  for (const Role& role : first.form->roles) group.gpu_milli += jobs * role.count * role.gpu_milli;
  group.oldest = std::min(group.oldest, oldest);
}

}  // namespace

std::vector<WaitingGroup> GroupWaiting(const State& state, Explainer& explainer, size_t most) {
  std::vector<const Line*> lines;
  for (const Form* form : state.backlog.forms()) {
    lines.insert(lines.end(), form->lines.begin(), form->lines.end());
  }
  const auto rest = lines.begin() + static_cast<ptrdiff_t>(std::min(most, lines.size()));
  std::ranges::partial_sort(lines, rest, {}, [](const Line* line) {
    return std::pair(-line->by_age.size(), line->first->id);
  });

  std::vector<WaitingGroup> groups;
  const auto diagnose = [&](const Job& first, int64_t jobs, Time oldest) {
    WaitingGroup group{.first = first.id, .obstacle = explainer.Diagnose(first)};
    AddToGroup(first, jobs, oldest, group);
    groups.push_back(std::move(group));
  };
  std::map<uint32_t, WaitingGroup> left;
  for (auto each = lines.begin(); each != lines.end(); ++each) {
    const Line& line = **each;
    if (each < rest) {
      diagnose(*line.first, line.by_age.size(), line.oldest);
    } else {
      AddToGroup(*line.first, line.by_age.size(), line.oldest,
                 left[line.first->account->queue->number]);
    }
  }
  // A job that waits for its victims has left its line.
  for (const Claim& claim : state.holds.claims()) {
    groups.push_back({.first = claim.job->id, .obstacle = {.cause = Cause::kEvicting}});
    AddToGroup(*claim.job, 1, claim.job->submitted, groups.back());
  }
  for (auto& [number, group] : left) groups.push_back(std::move(group));
  return groups;
}

}  // namespace berth::core
