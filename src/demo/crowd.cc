#include "demo/crowd.h"

#include <algorithm>
#include <cmath>

#include "control/controller.h"
#include "demo/script.h"

namespace berth::demo {
namespace {

// More brief jobs would show nothing new, and keep an unwatched demo busy.
constexpr double kMostBriefScale = 3;
constexpr uint64_t kBacklogBatch = 1000;

bool IsOfGangs(const Habit& habit) { return !habit.is_brief && !habit.replicas.empty(); }

}  // namespace

Crowd::Crowd(control::Service& service, const Cluster& cluster, uint64_t seed)
    : service_(service), cluster_(cluster), random_(seed) {}

void Crowd::Work(Duration elapsed, bool with_brief_jobs) {
  for (const Habit& habit : habits_) {
    if (habit.is_brief && !with_brief_jobs) continue;
    double scale = cluster_.scale() / (IsOfGangs(habit) ? cluster_.gang_factor() : 1);
    if (habit.is_brief) scale = std::clamp(scale, 1.0, kMostBriefScale);
    const double expected = habit.per_hour * scale * ToSeconds(elapsed) / 3600;
    const auto patience = static_cast<uint64_t>(std::ceil(habit.patience * scale));
    for (int left = std::poisson_distribution(expected)(random_); left > 0; --left) {
      const std::string& user = Draw(habit.users);
      if (service_.controller().jobs().WaitingOf(user) >= patience) continue;
      v1::SubmitJobsRequest request;
      *request.add_jobs() = DrawJob(habit);
      Submit(user, request);
    }
  }
}

void Crowd::SubmitLargestGang(const std::function<void(control::JobId)>& done) {
  Habit habit = habits_.front();
  habit.replicas = {std::ranges::max(habit.replicas)};
  v1::SubmitJobsRequest request;
  *request.add_jobs() = DrawJob(habit);
  Submit(Draw(habit.users), request, done);
}

void Crowd::SubmitBacklog(uint64_t jobs) {
  const Habit habit = BacklogHabit();
  while (jobs > 0) {
    v1::SubmitJobsRequest request;
    for (uint64_t i = 0; i < std::min(jobs, kBacklogBatch); ++i)
      *request.add_jobs() = DrawJob(habit);
    jobs -= request.jobs_size();
    Submit(Draw(habit.users), request);
  }
}

v1::JobSpec Crowd::DrawJob(const Habit& habit) {
  v1::JobSpec spec = habit.spec;
  spec.set_name(Draw(habit.names));
  const std::chrono::minutes limit(Draw(habit.limits_minutes));
  spec.set_time(FormatDuration(limit));
  v1::Role& role = *spec.mutable_roles(0);
  if (!habit.replicas.empty()) {
    role.set_replicas(Draw(habit.replicas) * (IsOfGangs(habit) ? cluster_.gang_factor() : 1));
  }
  // Most ask for more time than they need, and a few for too little.
  const double part = std::uniform_real_distribution(0.35, 1.02)(random_);
  const double seconds = part * ToSeconds(habit.is_brief ? std::chrono::minutes(1) : limit);
  role.add_command(std::string(kStepsFlag));
  role.add_command(std::to_string(10 * std::lround(seconds / 10)));
  return spec;
}

// A refusal is in order: a visitor may have changed the config, or drained what the job needs.
void Crowd::Submit(const std::string& user, const v1::SubmitJobsRequest& request,
                   const std::function<void(control::JobId)>& done) {
  service_.SubmitJobs({.name = user, .role = control::Role::kUser, .via = "demo"}, request,
                      [done](const Result<v1::SubmitJobsResponse>& answer) {
                        if (answer && done) done(answer->ids(0));
                      });
}

}  // namespace berth::demo
