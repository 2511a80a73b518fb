#include "sim/replay.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/manual_loop.h"
#include "base/quantity.h"
#include "control/pool_rules.h"
#include "control/service.h"
#include "schema/config_rules.h"
#include "schema/config_rules_pools.h"
#include "sim/null_store.h"
#include "sim/simulated_backend.h"
#include "sim/simulated_cloud.h"
#include "sizer/settings.h"
#include "sizer/sizer.h"

namespace berth::sim {
namespace {

// How long jobs may wait on an idle cluster, after the last arrival, for time alone to start them.
constexpr Duration kPatience = std::chrono::days(30);

v1::Config WithTraceQueues(v1::Config config, const Workload& workload) {
  std::set<std::string> unlisted;
  for (const TraceJob& job : workload.trace.jobs) unlisted.insert(job.Queue());
  for (const v1::QueueConfig& queue : config.queues()) unlisted.erase(queue.name());
  for (const std::string& name : unlisted) {
    v1::QueueConfig& queue = *config.add_queues();
    queue.set_name(name);
    if (workload.cluster.has_virtual_clusters && name != schema::kDefaultQueue) {
      (*queue.mutable_node_selector())[kVcLabel] = name;
    }
  }
  if (workload.trace.takes_defaults) return config;
  // A job cannot itself state that it needs no memory.
  for (v1::QueueConfig& queue : *config.mutable_queues()) {
    queue.mutable_defaults()->set_cpu("0");
    queue.mutable_defaults()->set_memory("0");
  }
  return config;
}

// Every provider's machines become like those of commands, since a trace's jobs have no images.
v1::Config WithSimulatedProviders(v1::Config config) {
  for (v1::PoolConfig& pool : *config.mutable_pools()) {
    pool.clear_lease();
    if (pool.has_workers()) pool.clear_node_selector();
    // Nodes that were exported from behind agents are all the server's own here.
    if (pool.node_selector().empty() && pool.name() != schema::kDefaultPool) {
      (*pool.mutable_node_selector())[control::kPoolLabel] = pool.name();
    }
    if (!schema::IsSized(pool)) continue;
    pool.clear_workers();
    pool.clear_placeholders();
    pool.mutable_commands();
    // No machine ever vanishes.
    pool.mutable_sizing()->set_list_interval("365d");
  }
  return config;
}

// Sized pools cost from the moment that the clock starts.
Time StartOfClock(const Workload& workload, const v1::Config& config) {
  const std::vector<TraceJob>& jobs = workload.trace.jobs;
  if (jobs.empty() || std::ranges::none_of(config.pools(), schema::IsSized)) return {};
  return std::ranges::min_element(jobs, {}, &TraceJob::submit)->submit;
}

Resources SumHeld(const internal::Start& start) {
  Resources held;
  for (const internal::Start::Role& role : start.roles()) {
    const double replicas = role.spec().replicas();
    held.gpus += replicas * static_cast<double>(role.planned().gpu_milli()) / kMilli;
    for (const auto& [resource, amount] : role.planned().resources()) {
      if (resource == kCpu) held.cpu += replicas * static_cast<double>(amount) / kMilli;
      if (resource == kMemory) held.memory_bytes += replicas * static_cast<double>(amount);
    }
  }
  return held;
}

void DropRefused(const TraceJob& job, const Error& error, Drops& drops) {
  // The field is "jobs[0]", and goes on if a part of the job is at fault.
  if (error.code != ErrorCode::kRefused || error.field.contains('.')) {
    const bool too_long = error.code == ErrorCode::kRefused && error.field.ends_with(".time");
    return Drop(drops, too_long ? kOverMaxTime : kRefused, job.id, error.message);
  }
  // The first sentence repeats the cause, and the last is advice on submitting.
  const size_t first = error.message.find(". ");
  const size_t last = error.message.rfind(". ");
  Drop(drops, kNeverFits, job.id,
       first == last ? error.message : error.message.substr(first + 2, last - first - 1));
}

class Replayer final : public Work {
 public:
  Replayer(const Workload& workload, const ReplayOptions& options)
      : options_(options),
        loop_(StartOfClock(workload, options.config)),
        backend_(loop_, workload.cluster.nodes(), *this),
        dropped_(workload.trace.dropped) {
    entries_.reserve(workload.trace.jobs.size());
    for (const TraceJob& job : workload.trace.jobs) entries_.push_back({{&job}, job.run_time});
  }

  Result<> Open(const v1::Config& config) {
    const control::ServiceOptions options{.tenancy = control::Tenancy::kSingleUser,
                                          .keeps_records = false};
    BERTH_ASSIGN(service_, control::Service::Open(loop_, store_, backend_, {}, config, options));
    loop_.RunReady();
    return std::ranges::any_of(config.pools(), schema::IsSized) ? OpenSizer(config) : Result<>();
  }

  void RunInTime() {
    for (Entry& entry : entries_) arrivals_.push_back(&entry);
    // Those of one instant keep the trace's order.
    std::ranges::sort(arrivals_, {},
                      [](Entry* entry) { return std::pair(entry->submit(), entry); });
    AwaitArrivals();
    Time last_busy = loop_.Now();
    while (settled_ < entries_.size() && loop_.Now() - last_busy < kPatience) {
      const bool busy = arrived_ < arrivals_.size() || !backend_.idle();
      if (!loop_.Step()) break;
      if (busy) last_busy = loop_.Now();
    }
    for (const Entry& entry : entries_) {
      if (entry.waiting) Drop(dropped_, kStillWaiting, entry.scheduled.job->id);
    }
    if (cloud_) loop_.Advance(std::max(last_end_ + time_to_shrink_ - loop_.Now(), Duration()));
  }

  // The clock stands still, so nothing ends.
  void Fill() {
    for (Entry& entry : entries_) {
      Submit(entry);
      loop_.RunReady();
      if (entry.id == 0) continue;
      if (entry.waiting) {
        Drop(dropped_, kNoRoom, entry.scheduled.job->id);
        v1::JobIndicesRequest request;
        request.set_id(entry.id);
        service_->CancelJob(OwnerOf(entry), request, [](const Result<v1::Job>&) {});
        loop_.RunReady();
      }
      Settle();
    }
  }

  Schedule TakeSchedule() {
    Schedule schedule{.policy = options_.config.scheduling().policy(),
                      .mode = options_.mode,
                      .dropped = std::move(dropped_)};
    if (cloud_) schedule.pools = cloud_->Costs(last_end_ + time_to_shrink_);
    for (Entry& entry : entries_) {
      if (!entry.scheduled.runs.empty()) schedule.jobs.push_back(std::move(entry.scheduled));
    }
    return schedule;
  }

  std::optional<Duration> OnStart(const internal::Start& start) override {
    Entry& entry = *by_id_.at(start.key().job());
    entry.waiting = false;
    entry.scheduled.held = SumHeld(start);
    Run& run = entry.scheduled.runs.emplace_back(loop_.Now());
    for (const internal::Start::Replica& replica : start.replicas()) {
      run.nodes.push_back(replica.node());
      run.devices.insert(run.devices.end(), replica.devices().begin(), replica.devices().end());
    }
    if (cloud_) cloud_->OnStart(start);
    if (options_.mode == Mode::kFill) return std::nullopt;
    // Work beyond the limit is never done, so an eviction must not give it another chance.
    if (start.deadline_micros() != 0) {
      entry.remaining =
          std::min(entry.remaining, Duration(start.deadline_micros() - start.start_micros()));
    }
    return entry.remaining;
  }

  void OnEnd(uint64_t job, bool stopped) override {
    Entry& entry = *by_id_.at(job);
    Run& run = entry.scheduled.runs.back();
    run.end = last_end_ = loop_.Now();
    if (cloud_) cloud_->OnEnd(job);
    run.evicted = entry.waiting = stopped;
    if (!stopped) return Settle();
    entry.remaining += options_.eviction_cost - (*run.end - run.start);
  }

 private:
  struct Entry {
    Time submit() const { return scheduled.job->submit; }

    ScheduledJob scheduled;
    Duration remaining;
    // The controller's; 0 until it has accepted the job.
    control::JobId id = 0;
    bool waiting = false;
  };

  static control::Principal OwnerOf(const Entry& entry) {
    return {.name = entry.scheduled.job->user, .role = control::Role::kUser};
  }

  Result<> OpenSizer(const v1::Config& config) {
    cloud_.emplace(loop_, backend_, options_.boot_time);
    const sizer::Sizer::Options options{
        .install_id = "sim",
        .quiet = true,
        .make_provider = [this](const v1::Config& whole, const v1::PoolConfig& pool) {
          return cloud_->MakeProvider(whole, pool);
        }};
    BERTH_ASSIGN(sizer_, sizer::Sizer::Open(loop_, *service_, *cloud_, {}, options));
    sizer_->Configure(config, {});
    for (const v1::PoolConfig& pool : config.pools()) {
      const auto settings = sizer::ToSizingSettings(config, pool);
      if (settings) time_to_shrink_ = std::max(time_to_shrink_, settings->idle_timeout);
    }
    last_end_ = loop_.Now();
    return {};
  }

  void AwaitArrivals() {
    if (arrived_ == arrivals_.size()) return;
    next_arrivals_ = loop_.After(arrivals_[arrived_]->submit() - loop_.Now(), [this] {
      // A new timer comes after this instant's completions, and still before its pass.
      next_arrivals_ = loop_.After(Duration::zero(), [this] { SubmitArrivals(); });
    });
  }

  void SubmitArrivals() {
    while (arrived_ < arrivals_.size() && arrivals_[arrived_]->submit() <= loop_.Now()) {
      Submit(*arrivals_[arrived_++]);
    }
    AwaitArrivals();
  }

  void Submit(Entry& entry) {
    v1::SubmitJobsRequest request;
    v1::JobSpec& spec = *request.add_jobs() = entry.scheduled.job->spec;
    for (v1::Role& role : *spec.mutable_roles()) role.add_command("job");
    // One name for all would tell the scheduler that they are runs of one program.
    if (!spec.has_name()) spec.set_name(fmt::format("job-{}", &entry - entries_.data()));
    if (options_.preemptible) spec.set_preemptible(true);
    if (options_.mode == Mode::kFill) spec.clear_preemptible();
    service_->SubmitJobs(
        OwnerOf(entry), request,
        [this, &entry](const Result<v1::SubmitJobsResponse>& answer) { OnAnswer(entry, answer); });
  }

  void OnAnswer(Entry& entry, const Result<v1::SubmitJobsResponse>& answer) {
    if (!answer) {
      DropRefused(*entry.scheduled.job, answer.error(), dropped_);
      return Settle();
    }
    entry.id = answer->ids(0);
    entry.waiting = true;
    by_id_[entry.id] = &entry;
  }

  void Settle() {
    ++settled_;
    if (!options_.on_progress) return;
    options_.on_progress(static_cast<double>(settled_) / static_cast<double>(entries_.size()));
  }

  const ReplayOptions& options_;
  ManualLoop loop_;
  NullStore store_{loop_};
  SimulatedBackend backend_;
  std::unique_ptr<control::Service> service_;
  // Only with a sized pool.
  std::optional<SimulatedCloud> cloud_;
  std::unique_ptr<sizer::Sizer> sizer_;
  Duration time_to_shrink_{};
  Time last_end_;

  // In the trace's order.
  std::vector<Entry> entries_;
  std::unordered_map<control::JobId, Entry*> by_id_;
  std::vector<Entry*> arrivals_;
  size_t arrived_ = 0;
  Subscription next_arrivals_;
  // How many jobs need nothing more.
  size_t settled_ = 0;
  Drops dropped_;
};

}  // namespace

Result<Schedule> Replay(const Workload& workload, const ReplayOptions& options) {
  Replayer replayer(workload, options);
  BERTH_TRY(replayer.Open(WithTraceQueues(WithSimulatedProviders(options.config), workload)));
  if (options.mode == Mode::kFill) {
    replayer.Fill();
  } else {
    replayer.RunInTime();
  }
  return replayer.TakeSchedule();
}

}  // namespace berth::sim
