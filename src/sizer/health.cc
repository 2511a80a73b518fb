#include "sizer/health.h"

#include <utility>

#include "base/text.h"
#include "control/attempts/outcome.h"

namespace berth::sizer {
namespace {

constexpr size_t kMostStartsKept = 1000;

}  // namespace

void RecentStarts::Note(bool slow, Time now, const HealthSettings& settings) {
  // This reaches back to the quick starts that began together with a slow one.
  const Time oldest = now - 2 * settings.max_start_time;
  while (!starts_.empty() &&
         (starts_.front().noted < oldest || starts_.size() >= kMostStartsKept)) {
    slow_ -= starts_.front().slow ? 1 : 0;
    starts_.pop_front();
  }
  starts_.push_back({now, slow});
  slow_ += slow ? 1 : 0;
  if (slow_ < least_ || 2 * slow_ <= std::ssize(starts_)) {
    slow_until_ = Time();
  } else if (slow) {
    slow_until_ = now + settings.max_start_time + settings.degrade_after;
  }
}

void RecentStarts::Forget() { *this = RecentStarts(least_); }

std::string RecentStarts::Complaint(std::string_view noun, const HealthSettings& settings,
                                    Agenda& agenda) const {
  if (agenda.Reached(slow_until_)) return "";
  return fmt::format("{} of {} lately took over {} (health.maxStartTime) to start", slow_,
                     Count(std::ssize(starts_), noun), FormatDuration(settings.max_start_time));
}

void Verdict::Update(std::string trouble, const HealthSettings& settings, Agenda& agenda) {
  if (trouble.empty() != cause_.empty()) {
    doubted_since_ = doubted_since_.value_or(agenda.now());
    const Duration patience = cause_.empty() ? settings.degrade_after : settings.recover_after;
    if (!agenda.Reached(*doubted_since_ + patience)) return;
  }
  doubted_since_.reset();
  cause_ = std::move(trouble);
}

internal::HealthRecord Health::Record() const {
  internal::HealthRecord record;
  record.set_supply_cause(control::StorableText(supply_.cause()));
  record.set_service_cause(service_.cause());
  record.set_needs_proof(needs_proof_);
  return record;
}

void Health::Restore(const internal::HealthRecord& record) {
  supply_ = Verdict(record.supply_cause());
  service_ = Verdict(record.service_cause());
  needs_proof_ = record.needs_proof();
}

void Health::NoteMachineStart(bool slow, Time now) {
  if (!slow && needs_proof_) machine_starts_.Forget();
  machine_starts_.Note(slow, now, settings_);
}

void Health::NoteJobStart(bool slow, Time now) { job_starts_.Note(slow, now, settings_); }

void Health::Update(const Symptoms& symptoms, Agenda& agenda) {
  if (symptoms.full) needs_proof_ = false;
  const std::string trouble = SupplyTrouble(symptoms, agenda);
  const bool was_well = supply_.cause().empty();
  supply_.Update(trouble.empty() && needs_proof_ ? supply_.cause() : trouble, settings_, agenda);
  // Slowness asks for proof only once, or a cloud that is always slow would be tried for ever.
  if (!trouble.empty() && !supply_.cause().empty()) {
    needs_proof_ |= was_well || !symptoms.provider_failure.empty();
  }
  service_.Update(ServiceTrouble(symptoms, agenda), settings_, agenda);
}

std::string Health::SupplyTrouble(const Symptoms& symptoms, Agenda& agenda) const {
  if (symptoms.full) return "";
  if (!symptoms.provider_failure.empty()) return "its provider fails: " + symptoms.provider_failure;
  if (symptoms.late > settings_.max_pending) {
    return fmt::format("too many machines are pending: {} after {}", symptoms.late,
                       FormatDuration(settings_.max_start_time));
  }
  return machine_starts_.Complaint("machine", settings_, agenda);
}

std::string Health::ServiceTrouble(const Symptoms& symptoms, Agenda& agenda) const {
  if (symptoms.ready < settings_.min_ready) {
    return fmt::format("too few machines are ready: {} of at least {}", symptoms.ready,
                       settings_.min_ready);
  }
  return job_starts_.Complaint("job", settings_, agenda);
}

}  // namespace berth::sizer
