#include "demo/past.h"

#include <algorithm>
#include <map>
#include <random>

#include "base/manual_loop.h"
#include "control/controller.h"
#include "demo/crowd.h"
#include "demo/pretend_backend.h"
#include "sim/null_store.h"

namespace berth::demo {
namespace {

namespace chrono = std::chrono;

// A larger cluster gets a shorter past, in fewer steps, so that it starts about as soon.
constexpr Duration kUsualPast = chrono::hours(48);
constexpr Duration kShortestPast = chrono::hours(5);
constexpr double kUsualSteps = 800;
constexpr double kFewestSteps = 60;
// As far back as use is made up, without jobs.
constexpr chrono::days kDaysOfUse(28);

Duration SpanOf(const Cluster& cluster) {
  return std::clamp(FromSeconds(ToSeconds(kUsualPast) / cluster.scale()), kShortestPast,
                    kUsualPast);
}

Duration StepOf(const Cluster& cluster) {
  const double steps = std::clamp(kUsualSteps / cluster.scale(), kFewestSteps, kUsualSteps);
  return FromSeconds(ToSeconds(SpanOf(cluster)) / steps);
}

void AppendBatch(const control::Batch& batch, control::Batch& all) {
  const auto append = [&](auto control::Batch::* rows) {
    (all.*rows).insert((all.*rows).end(), (batch.*rows).begin(), (batch.*rows).end());
  };
  append(&control::Batch::jobs);
  append(&control::Batch::logs);
  append(&control::Batch::log_cuts);
  append(&control::Batch::events);
  append(&control::Batch::usage);
  append(&control::Batch::audit);
  for (const auto& [name, value] : batch.settings) all.settings[name] = value;
}

class Past {
 public:
  explicit Past(const PastOptions& options)
      : options_(options),
        step_(StepOf(options.cluster)),
        beginning_(options.now - SpanOf(options.cluster)),
        loop_(beginning_),
        store_(loop_, [this](const control::Batch& batch) { AppendBatch(batch, all_); }),
        backend_(loop_, options.cluster, step_) {}

  Result<control::Batch> Live() {
    BERTH_ASSIGN(service_, control::Service::Open(loop_, store_, backend_, {}, options_.config,
                                                  {.tenancy = control::Tenancy::kSingleUser}));
    loop_.RunReady();
    crowd_.emplace(*service_, options_.cluster, options_.cluster.seed);
    // So that it does not begin empty.
    for (int i = 0; i < 4; ++i) Work(chrono::minutes(25));
    WorkUntil(chrono::hours(3));
    DrainOneNode();
    WorkUntil(chrono::minutes(50));
    backend_.BreakBusiestNode();
    WorkUntil(chrono::minutes(30));
    crowd_->SubmitLargestGang();
    WorkUntil(Duration::zero());
    crowd_->SubmitLargestGang([this](control::JobId id) { Hold(id); });
    const uint64_t jobs = service_->controller().jobs().last_job();
    if (options_.least_jobs > jobs && !options_.is_abandoned()) {
      crowd_->SubmitBacklog(options_.least_jobs - jobs);
    }
    loop_.RunReady();
    AddEarlierUse();
    return std::move(all_);
  }

 private:
  static control::Principal Operator() {
    return {.name = "ops", .role = control::Role::kOperator, .via = "demo"};
  }

  void Work(Duration elapsed) {
    crowd_->Work(elapsed, /*with_brief_jobs=*/false);
    loop_.RunReady();
  }

  void WorkUntil(Duration ago) {
    while (loop_.Now() + step_ <= options_.now - ago && !options_.is_abandoned()) {
      loop_.Advance(step_);
      Work(step_);
    }
  }

  void DrainOneNode() {
    v1::DrainNodeRequest request;
    // Of the second pool, since the largest gangs need whole blocks of the first.
    request.set_name(options_.cluster.Nodes()[options_.cluster.nodes * 3 / 4].name());
    request.set_reason("replacing a power supply");
    request.set_evict(true);
    service_->DrainNode(Operator(), request, [](const Result<v1::Node>&) {});
  }

  void Hold(control::JobId id) {
    v1::JobRequest request;
    request.set_id(id);
    service_->HoldJob(Operator(), request, [](const Result<v1::Job>&) {});
  }

  // Each user worked before as they have since, though less evenly, and less at weekends.
  void AddEarlierUse() {
    std::vector<control::UsageRow> since = all_.usage;
    service_->controller().attempts().MeterRunning(since);
    std::map<std::pair<std::string, std::string>, control::UsageRow> sums;
    for (const control::UsageRow& row : since) {
      control::UsageRow& sum = sums[{row.queue, row.user}];
      sum.gpu_seconds += row.gpu_seconds;
      sum.cpu_seconds += row.cpu_seconds;
    }
    std::mt19937_64 random(options_.cluster.seed);
    for (auto day = chrono::floor<chrono::days>(options_.now) - kDaysOfUse; day < beginning_;
         day += chrono::days(1)) {
      const Duration length = std::min<Duration>(chrono::days(1), beginning_ - day);
      const bool is_weekend = chrono::weekday(day).iso_encoding() > 5;
      for (const auto& [who, sum] : sums) {
        const double part = ToSeconds(length) / ToSeconds(options_.now - beginning_) *
                            (is_weekend ? 0.7 : 1) *
                            std::uniform_real_distribution(0.7, 1.15)(random);
        all_.usage.push_back(
            {day, who.first, who.second, part * sum.gpu_seconds, part * sum.cpu_seconds});
      }
    }
  }

  const PastOptions& options_;
  const Duration step_;
  const Time beginning_;
  control::Batch all_;
  ManualLoop loop_;
  sim::NullStore store_;
  PretendBackend backend_;
  std::unique_ptr<control::Service> service_;
  std::optional<Crowd> crowd_;
};

}  // namespace

Result<control::Batch> MakePast(const PastOptions& options) { return Past(options).Live(); }

}  // namespace berth::demo
