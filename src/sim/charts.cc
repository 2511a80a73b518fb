#include "sim/charts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "base/text.h"

namespace berth::sim {
namespace {

constexpr size_t kMostSteps = 300;
constexpr size_t kMostChartedQueues = 12;
constexpr size_t kMostRuns = 2000;
constexpr const char* kOtherQueues = "(others)";
constexpr std::array<double, 11> kWaitBounds = {1,     10,    60,    300,    900,   3600,
                                                10800, 21600, 86400, 259200, 604800};

// One attempt with the wait before it, in the units of the axes.
struct Stay {
  const ScheduledJob* job = nullptr;
  const Run* run = nullptr;
  double queued = 0;
  double start = 0;
  double end = 0;
  double amount = 0;
};
using Stays = std::vector<Stay>;

// The means of a sum of blocks over equal steps. A block costs the same however long it is.
class StepMeans {
 public:
  explicit StepMeans(const v1::ChartAxes& axes) : step_(axes.step()), changes_(axes.steps() + 2) {}

  void Add(double from, double until, double height) {
    Raise(from, height);
    Raise(until, -height);
  }

  void WriteTo(google::protobuf::RepeatedField<double>& values) const {
    double level = 0;
    for (size_t i = 0; i + 2 < changes_.size(); ++i) {
      level += changes_[i];
      values.Add(std::max(0.0, std::round(level * 1000) / 1000));
    }
  }

 private:
  // For good, from `at` on.
  void Raise(double at, double height) {
    const double place = std::min(at / step_, static_cast<double>(changes_.size() - 2));
    const auto step = static_cast<size_t>(place);
    const double before = place - static_cast<double>(step);
    changes_[step] += height * (1 - before);
    changes_[step + 1] += height * before;
  }

  double step_;
  std::vector<double> changes_;
};

class Charter {
 public:
  Charter(const Workload& workload, std::span<const Schedule> schedules, v1::ChartAxes& axes)
      : jobs_(workload.trace.jobs), is_fill_(schedules.front().mode == Mode::kFill), axes_(axes) {
    if (!jobs_.empty()) origin_ = std::ranges::min_element(jobs_, {}, &TraceJob::submit)->submit;
    for (const Schedule& schedule : schedules) {
      counts_gpus_ |= std::ranges::any_of(
          schedule.jobs, [](const ScheduledJob& job) { return job.held.gpus > 0; });
    }
    axes_.set_resource(counts_gpus_ ? "gpus" : "cpu");
    ChooseSteps(schedules);
    for (const Schedule& schedule : schedules) stays_.push_back(StaysOf(schedule));
    ChooseQueues();
    if (!is_fill_) axes_.mutable_wait_bounds_seconds()->Add(kWaitBounds.begin(), kWaitBounds.end());
  }

  void AddSeries(size_t policy, v1::PolicyCharts& charts) const {
    std::vector allocated(axes_.queues_size(), StepMeans(axes_));
    std::vector waiting = allocated;
    for (const Stay& stay : stays_[policy]) {
      allocated[PlaceOf(stay)].Add(stay.start, stay.end, stay.amount);
      waiting[PlaceOf(stay)].Add(stay.queued, stay.start, 1);
    }
    for (int i = 0; i < axes_.queues_size(); ++i) {
      v1::QueueSeries& series = *charts.add_queues();
      series.set_queue(axes_.queues(i));
      allocated[i].WriteTo(*series.mutable_allocated());
      if (!is_fill_) waiting[i].WriteTo(*series.mutable_waiting_jobs());
    }
  }

  void AddWaits(size_t policy, v1::PolicyCharts& charts) const {
    std::vector<uint32_t> counts(kWaitBounds.size() + 1);
    double wait = 0;
    for (const Stay& stay : stays_[policy]) {
      if (stay.run == &stay.job->runs.front()) wait = 0;
      wait += stay.start - stay.queued;
      if (!stay.run->evicted)
        ++counts[std::ranges::lower_bound(kWaitBounds, wait) - kWaitBounds.begin()];
    }
    charts.mutable_wait_counts()->Add(counts.begin(), counts.end());
  }

  // Narrows the period around `centre` until every policy's runs fit, or it is a small part of a
  // step.
  void ChoosePeriod(double centre) {
    const double whole = axes_.step() * axes_.steps();
    double length = whole;
    while (length > axes_.step() / 100) {
      axes_.set_runs_from_seconds(std::clamp(centre - length / 2, 0.0, whole - length));
      axes_.set_runs_until_seconds(axes_.runs_from_seconds() + length);
      const auto fits = [this](const Stays& all) { return InPeriod(all).size() <= kMostRuns; };
      if (std::ranges::all_of(stays_, fits)) return;
      length *= 0.8;
    }
  }

  void AddRuns(size_t policy, v1::PolicyCharts& charts) const {
    Stays shown = InPeriod(stays_[policy]);
    if (shown.size() > kMostRuns) {
      std::ranges::sort(shown, {}, [](const Stay& stay) {
        return std::tuple(-stay.amount, stay.job, stay.start);
      });
      charts.set_runs_left_out(shown.size() - kMostRuns);
      shown.resize(kMostRuns);
    }
    std::ranges::sort(shown, {},
                      [](const Stay& stay) { return std::tuple(stay.start, stay.job, stay.end); });
    for (const Stay& stay : shown) {
      v1::SimulatedRun& run = *charts.add_runs();
      run.set_job(Printable(stay.job->job->id));
      run.set_queue(axes_.queues(PlaceOf(stay)));
      run.set_user(Printable(stay.job->job->user));
      run.set_queued_seconds(stay.queued);
      run.set_start_seconds(stay.start);
      run.set_end_seconds(stay.end);
      run.set_amount(stay.amount);
      run.set_replicas(stay.run->nodes.size());
      run.set_evicted(stay.run->evicted);
    }
  }

 private:
  void ChooseSteps(std::span<const Schedule> schedules) {
    double length = std::max(1.0, is_fill_ ? static_cast<double>(jobs_.size()) : 0);
    for (const Schedule& schedule : is_fill_ ? std::span<const Schedule>() : schedules) {
      for (const ScheduledJob& job : schedule.jobs) {
        length = std::max(length, ToSeconds(*job.runs.back().end - origin_));
      }
    }
    axes_.set_step(std::ceil(length / kMostSteps));
    axes_.set_steps(static_cast<uint32_t>(std::ceil(length / axes_.step())));
  }

  Stays StaysOf(const Schedule& schedule) const {
    Stays stays;
    for (const ScheduledJob& job : schedule.jobs) {
      const double amount = counts_gpus_ ? job.held.gpus : job.held.cpu;
      if (is_fill_) {
        // From the beginning of its step, which thus shows what is held at its end.
        const auto offered = static_cast<double>(job.job - jobs_.data());
        const double from = std::floor(offered / axes_.step()) * axes_.step();
        stays.push_back({&job, job.runs.data(), from, from, axes_.step() * axes_.steps(), amount});
        continue;
      }
      double queued = ToSeconds(job.job->submit - origin_);
      for (const Run& run : job.runs) {
        const double end = ToSeconds(*run.end - origin_);
        stays.push_back(
            {&job, &run, std::exchange(queued, end), ToSeconds(run.start - origin_), end, amount});
      }
    }
    return stays;
  }

  void ChooseQueues() {
    std::map<std::string, double> held;
    for (const Stays& stays : stays_) {
      for (const Stay& stay : stays) {
        held[stay.job->job->Queue()] += stay.amount * (is_fill_ ? 1 : stay.end - stay.start);
      }
    }
    std::vector<std::pair<std::string, double>> ranked(held.begin(), held.end());
    std::ranges::sort(ranked, {},
                      [](const auto& each) { return std::pair(-each.second, each.first); });
    for (size_t i = 0; i < ranked.size(); ++i) {
      const bool is_other = ranked.size() > kMostChartedQueues && i + 1 >= kMostChartedQueues;
      if (i < kMostChartedQueues) axes_.add_queues(is_other ? kOtherQueues : ranked[i].first);
      places_[ranked[i].first] = axes_.queues_size() - 1;
    }
  }

  int PlaceOf(const Stay& stay) const { return places_.at(stay.job->job->Queue()); }

  Stays InPeriod(const Stays& all) const {
    Stays some;
    std::ranges::copy_if(all, std::back_inserter(some), [this](const Stay& stay) {
      return stay.end >= axes_.runs_from_seconds() && stay.start <= axes_.runs_until_seconds();
    });
    return some;
  }

  const std::vector<TraceJob>& jobs_;
  const bool is_fill_;
  v1::ChartAxes& axes_;
  Time origin_;
  bool counts_gpus_ = false;
  // By policy.
  std::vector<Stays> stays_;
  // Of each queue, among those of the axes.
  std::map<std::string, int> places_;
};

// The middle of the step in which most jobs wait, under all policies together.
double LongestLine(const v1::SimulationReport& report) {
  std::vector<double> waiting(report.axes().steps());
  for (const v1::PolicyReport& policy : report.policies()) {
    for (const v1::QueueSeries& series : policy.charts().queues()) {
      std::ranges::transform(waiting, series.waiting_jobs(), waiting.begin(), std::plus());
    }
  }
  const auto step = static_cast<double>(std::ranges::max_element(waiting) - waiting.begin());
  return (step + 0.5) * report.axes().step();
}

}  // namespace

void AddCharts(const Workload& workload, std::span<const Schedule> schedules,
               v1::SimulationReport& report) {
  const auto charts = [&report](size_t policy) -> v1::PolicyCharts& {
    return *report.mutable_policies(static_cast<int>(policy))->mutable_charts();
  };
  Charter charter(workload, schedules, *report.mutable_axes());
  for (size_t i = 0; i < schedules.size(); ++i) charter.AddSeries(i, charts(i));
  if (report.fill()) return;
  charter.ChoosePeriod(LongestLine(report));
  for (size_t i = 0; i < schedules.size(); ++i) {
    charter.AddWaits(i, charts(i));
    charter.AddRuns(i, charts(i));
  }
}

}  // namespace berth::sim
