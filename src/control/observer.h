#pragma once

namespace berth::control {

class Controller;
struct JobRecord;

// Watches the controller at work, for metrics, logs and webhooks. It changes no job. What it is
// told is not durable yet, and what it adds to the journal is stored together with it.
class Observer {
 public:
  virtual ~Observer() = default;

  // Comes first, before any job is recovered.
  virtual void Attach(Controller& controller) = 0;
  // The job's history has a new last entry.
  virtual void OnMoved(const JobRecord& job) = 0;
  // Around the core's part of a pass.
  virtual void OnPassBegun() = 0;
  virtual void OnPassEnded() = 0;
};

}  // namespace berth::control
