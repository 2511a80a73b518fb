#pragma once

#include <memory>
#include <string>

#include "faults/site.h"

namespace berth::faults {

// A computer whose supervisor keeps one of Berth's programs running.
class Host {
 public:
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  virtual ~Host() = default;

  const std::string& name() const { return name_; }
  // What its backend runs work on. Null for a server with no nodes.
  Site* site() { return site_.get(); }
  // A machine's programs share it, and a cluster has its own.
  Clock& clock() { return is_machine() ? site_->clock() : clock_; }

  // Does nothing while the program runs, or the power is off.
  void Start();
  // It dies within its next few steps.
  void Crash();
  void Spare();
  void Freeze(Duration length);
  void CutPower(Duration length);

 protected:
  Host(Stage& stage, std::string name, std::unique_ptr<Site> site, Kind crash)
      : stage_(stage),
        name_(std::move(name)),
        site_(std::move(site)),
        crash_(crash),
        clock_(stage.timeline) {}

  Stage& stage() { return stage_; }
  // Null while the program is not running.
  Process* process() { return process_.get(); }

  virtual void Open(Process& process) = 0;
  virtual void Close() = 0;
  // Its connections end without a word.
  virtual void Unplug() = 0;

 private:
  bool is_machine() const { return site_ && !site_->is_cluster(); }
  void OnDeath();

  Stage& stage_;
  std::string name_;
  std::unique_ptr<Site> site_;
  Kind crash_;
  Clock clock_;
  std::shared_ptr<Process> process_;
  int power_cuts_ = 0;
};

}  // namespace berth::faults
