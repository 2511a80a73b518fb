#include "control/past_use.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "base/text.h"
#include "control/job_record.h"
#include "control/to_core.h"
#include "core/saved_reservation.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

constexpr const char* kSharesSetting = "shares";
// Job numbers, joined by commas.
constexpr const char* kReservationsSetting = "reservations";
constexpr Duration kSoon = std::chrono::seconds(1);
constexpr Duration kNowAndAgain = std::chrono::minutes(1);
constexpr size_t kRunsReplayed = 10'000;

Result<> RestoreShares(const std::string& bytes, core::Scheduler& scheduler, Time now) {
  internal::SharesRecord record;
  if (!record.ParseFromString(bytes)) {
    return Fail(ErrorCode::kInternal,
                "the record of fair shares is damaged: restore the database from a backup");
  }
  std::vector<core::DecayedUse> use;
  for (const auto& share : record.shares())
    use.push_back({share.queue(), share.user(), share.use()});
  scheduler.ImportUse(use, Time(Duration(record.time_micros())), now);
  return {};
}

Result<> ReplayRuns(Store& store, core::Scheduler& scheduler) {
  std::vector<std::pair<core::Request, Duration>> newest_first;
  const JobQuery query{.states = {v1::Job::succeeded, v1::Job::failed}, .limit = kRunsReplayed};
  BERTH_TRY(store.ScanJobs(query, [&](const JobRow& row) -> Result<> {
    BERTH_ASSIGN(const JobRecord job, JobRecord::FromRow(row));
    if (job.RanItsCourse()) {
      newest_first.emplace_back(ToCore(job), schema::FromTimestamp(job.attempt().end_time()) -
                                                 schema::FromTimestamp(job.attempt().start_time()));
    }
    return {};
  }));
  for (const auto& [request, run_time] : std::views::reverse(newest_first)) {
    scheduler.RecordRun(request, run_time);
  }
  return {};
}

}  // namespace

PastUse::PastUse(Loop& loop, Journal& journal, core::Scheduler& scheduler)
    : loop_(loop), journal_(journal), scheduler_(scheduler) {}

Result<> PastUse::Restore(Store& store, const StoredState& stored) {
  if (const auto shares = stored.settings.find(kSharesSetting); shares != stored.settings.end()) {
    BERTH_TRY(RestoreShares(shares->second, scheduler_, loop_.Now()));
  }
  if (const auto list = stored.settings.find(kReservationsSetting); list != stored.settings.end()) {
    reservations_ = list->second;
    std::vector<core::SavedReservation> saved;
    for (const std::string_view word : Split(list->second, ',')) {
      if (const auto id = ParseNumber<JobId>(word)) saved.push_back({*id});
    }
    scheduler_.ImportReservations(std::move(saved));
  }
  return ReplayRuns(store, scheduler_);
}

void PastUse::OnPass(bool jobs_running) {
  std::vector<JobId> holders;
  for (const core::SavedReservation& each : scheduler_.ExportReservations())
    holders.push_back(each.job);
  if (std::string list = fmt::to_string(fmt::join(holders, ",")); list != reservations_) {
    reservations_ = std::move(list);
    journal_.Changes().settings[kReservationsSetting] = reservations_;
  }
  const bool changed = jobs_running != jobs_running_;
  jobs_running_ = jobs_running;
  if (!changed || std::exchange(due_soon_, true)) return;
  timer_ = loop_.After(kSoon, [this] { Save(); });
}

void PastUse::Save() {
  internal::SharesRecord record;
  record.set_time_micros(loop_.Now().time_since_epoch().count());
  for (const core::DecayedUse& use : scheduler_.ExportUse(loop_.Now())) {
    internal::SharesRecord::Share& share = *record.add_shares();
    share.set_queue(use.queue);
    share.set_user(use.user);
    share.set_use(use.seconds);
  }
  journal_.Changes().settings[kSharesSetting] = record.SerializeAsString();
  due_soon_ = false;
  if (jobs_running_) timer_ = loop_.After(kNowAndAgain, [this] { Save(); });
}

}  // namespace berth::control
