#include "control/jobs/carryover.h"

#include <ranges>

#include "berth/internal/reservations.pb.h"
#include "control/job_record.h"
#include "control/to_core.h"
#include "core/saved_reservation.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

constexpr const char* kSharesSetting = "shares";
constexpr const char* kReservationsSetting = "reserved_places";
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

std::string PackReservations(const std::vector<core::SavedReservation>& reservations) {
  internal::ReservationsRecord record;
  for (const core::SavedReservation& each : reservations) {
    internal::ReservationsRecord::Reservation& packed = *record.add_reservations();
    packed.set_job(each.job);
    packed.set_guaranteed(each.guaranteed);
    for (const core::Placement& placement : each.place) {
      internal::ReservationsRecord::Replica& replica = *packed.add_place();
      replica.set_node(placement.node);
      replica.mutable_devices()->Assign(placement.devices.begin(), placement.devices.end());
    }
    if (each.start) packed.set_start_micros(each.start->time_since_epoch().count());
    if (each.unlimited_since) {
      packed.set_unlimited_since_micros(each.unlimited_since->time_since_epoch().count());
    }
    packed.set_lapses(each.lapses);
    packed.set_lapsed(each.lapsed);
  }
  return record.SerializeAsString();
}

Result<std::vector<core::SavedReservation>> UnpackReservations(const std::string& bytes) {
  internal::ReservationsRecord record;
  if (!record.ParseFromString(bytes)) {
    return Fail(ErrorCode::kInternal,
                "the record of reservations is damaged: restore the database from a backup");
  }
  std::vector<core::SavedReservation> reservations;
  for (const auto& packed : record.reservations()) {
    core::SavedReservation each{.job = packed.job(),
                                .guaranteed = packed.guaranteed(),
                                .lapses = packed.lapses(),
                                .lapsed = packed.lapsed()};
    for (const auto& replica : packed.place()) {
      each.place.push_back({replica.node(), {replica.devices().begin(), replica.devices().end()}});
    }
    if (packed.has_start_micros()) each.start = Time(Duration(packed.start_micros()));
    if (packed.has_unlimited_since_micros()) {
      each.unlimited_since = Time(Duration(packed.unlimited_since_micros()));
    }
    reservations.push_back(std::move(each));
  }
  return reservations;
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

Carryover::Carryover(Loop& loop, Journal& journal, core::Scheduler& scheduler)
    : loop_(loop), journal_(journal), scheduler_(scheduler) {}

Result<> Carryover::Restore(Store& store, const StoredState& stored) {
  if (const auto shares = stored.settings.find(kSharesSetting); shares != stored.settings.end()) {
    BERTH_TRY(RestoreShares(shares->second, scheduler_, loop_.Now()));
  }
  if (const auto list = stored.settings.find(kReservationsSetting); list != stored.settings.end()) {
    reservations_ = list->second;
    BERTH_ASSIGN(std::vector<core::SavedReservation> saved, UnpackReservations(reservations_));
    scheduler_.ImportReservations(std::move(saved));
  }
  return ReplayRuns(store, scheduler_);
}

void Carryover::OnPass(bool jobs_running) {
  if (std::string bytes = PackReservations(scheduler_.ExportReservations());
      bytes != reservations_) {
    reservations_ = std::move(bytes);
    journal_.Changes().settings[kReservationsSetting] = reservations_;
  }
  const bool changed = jobs_running != jobs_running_;
  jobs_running_ = jobs_running;
  if (!changed || std::exchange(due_soon_, true)) return;
  timer_ = loop_.After(kSoon, [this] { Save(); });
}

void Carryover::Save() {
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
