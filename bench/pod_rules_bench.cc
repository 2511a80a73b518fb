// What pods' placement rules cost the core, beside the same pods without any.

#include <benchmark/benchmark.h>

#include <string>

#include "base/check.h"
#include "core/scheduler.h"

namespace berth::core {
namespace {

constexpr int kNodes = 5000;
constexpr int kPodsAtOnce = 2048;

Rules With(Relation::Kind kind, const std::string& key, int32_t weight = 0) {
  return {.relations = {{.kind = kind, .mark = "app", .topology_key = key, .weight = weight}},
          .marks = {"app"}};
}

// Starts jobs of `run.range()` pods, and ends the oldest so that kPodsAtOnce carry the mark.
void RuledPods(benchmark::State& run, const Rules& rules) {
  Scheduler scheduler;
  for (int number = 0; number < kNodes; ++number) {
    const std::string name = std::to_string(number);
    scheduler.PutNode({.name = name,
                       .labels = {{"host", name}, {"zone", std::to_string(number % 3)}},
                       .resources = {{"cpu", 64'000}}});
  }
  const int pods = static_cast<int>(run.range());
  const JobId jobs = kPodsAtOnce / pods;
  Request request{.roles = {{.count = pods, .resources = {{"cpu", 8000}}, .rules = rules}}};
  const auto step = [&] {
    if (++request.id > jobs) scheduler.Finish(request.id - jobs, RunEnd::kNatural, {});
    scheduler.Enqueue(request);
    BERTH_CHECK(scheduler.Pass({}).starts.size() == 1);
  };
  while (request.id < jobs) step();
  for ([[maybe_unused]] auto iteration : run) step();
  run.SetItemsProcessed(run.iterations() * pods);
}

void AloneAndInGangs(benchmark::internal::Benchmark* each) {
  each->Arg(1)->Arg(512)->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(RuledPods, None, Rules())->Apply(AloneAndInGangs);
BENCHMARK_CAPTURE(RuledPods, AntiAffinity, With(Relation::Kind::kApart, "host"))
    ->Apply(AloneAndInGangs);
BENCHMARK_CAPTURE(RuledPods, Spread, With(Relation::Kind::kSpread, "zone"))->Apply(AloneAndInGangs);
BENCHMARK_CAPTURE(RuledPods, Preference, With(Relation::Kind::kApart, "host", 1))
    ->Apply(AloneAndInGangs);

}  // namespace
}  // namespace berth::core
