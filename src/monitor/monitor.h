#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "control/observer.h"
#include "monitor/job_tally.h"
#include "monitor/process_metrics.h"
#include "monitor/webhooks.h"

namespace berth::monitor {

// Everything by which a leading server is seen: its metrics, the log of jobs' lives, and webhooks.
// Used only on the loop. It is made before the service, as its observer.
class Monitor final : public control::Observer {
 public:
  struct Parts {
    Loop& loop;
    const control::StoredState& stored;
    Courier& courier;
    ProcessFacts process;
    std::function<v1::Server()> describe_server;
    std::function<std::vector<v1::Agent>()> list_agents;
  };

  explicit Monitor(Parts parts);

  // `method` is one of the server's own, or empty.
  void OnCallEnded(std::string_view method, std::optional<ErrorCode> failure);

  // In Prometheus' text format.
  std::string FreshMetrics();
  // The same, but however often it is asked it takes a small part of the loop's time: an answer is
  // given again for a multiple of the time that it took.
  std::string Metrics();
  std::vector<std::string> WebhookProblems() const { return webhooks_.Problems(); }

  void Attach(control::Controller& controller) override;
  void OnMoved(const control::JobRecord& job) override;
  void OnPassBegun() override { pass_begun_ = Steady::now(); }
  void OnPassEnded() override { passes_.Observe(Since(pass_begun_)); }

 private:
  using Steady = std::chrono::steady_clock;
  using CallsByCode = std::map<std::optional<ErrorCode>, double>;

  static Duration Since(Steady::time_point begun);
  void OnWriteBegun();
  void OnWriteEnded(bool stored);
  void ReportServer(Sheet& sheet) const;

  Parts parts_;
  control::Controller* controller_ = nullptr;
  JobTally jobs_;
  Webhooks webhooks_;

  Timings passes_;
  Timings commits_;
  Steady::time_point pass_begun_;
  Steady::time_point write_begun_;
  double failed_commits_ = 0;
  std::map<std::string, CallsByCode, std::less<>> calls_;

  // The log tells of a change only once it is durable.
  std::string gathered_lines_;
  std::string lines_in_commit_;
  bool retries_commit_ = false;

  std::string last_text_;
  Steady::time_point last_text_lasts_;
};

}  // namespace berth::monitor
