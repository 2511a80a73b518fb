#include "faults/host.h"

namespace berth::faults {

void Host::Start() {
  if (process_ || power_cuts_ > 0) return;
  stage_.Note(name_, "starts");
  process_ = std::make_shared<Process>(stage_.timeline, clock(), [this] { OnDeath(); });
  if (stage_.Has(crash_) && stage_.dice.OneIn(6)) Crash();
  Open(*process_);
}

void Host::Crash() {
  if (process_) process_->DieAtStep(stage_.dice.Below(40));
}

void Host::Spare() {
  if (process_) process_->DieAtStep(std::nullopt);
}

void Host::Freeze(Duration length) {
  if (!process_) return;
  stage_.Note(name_, "is frozen for {}", FormatDuration(length));
  process_->Freeze();
  stage_.Lasts(length, [frozen = process_] { frozen->Thaw(); });
}

void Host::CutPower(Duration length) {
  stage_.Note(name_, "is off for {}", FormatDuration(length));
  ++power_cuts_;
  Unplug();
  if (process_) process_->Kill();
  if (is_machine()) site_->KillAll();
  stage_.Lasts(length, [this] {
    --power_cuts_;
    Start();
  });
}

void Host::OnDeath() {
  if (power_cuts_ == 0) stage_.Count(crash_, name_);
  Close();
  process_.reset();
  const bool stays_down = stage_.dice.OneIn(8);
  stage_.Lasts(stage_.Between(1ms, stays_down ? 15s : 1s), [this] { Start(); });
}

}  // namespace berth::faults
