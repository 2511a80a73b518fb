#include "monitor/monitor.h"

#include <array>
#include <utility>

#include "base/log.h"
#include "control/controller.h"
#include "monitor/job_log.h"
#include "monitor/node_metrics.h"
#include "monitor/queue_metrics.h"
#include "schema/error_codes.h"

namespace berth::monitor {
namespace {

constexpr std::array kWorkBounds = {0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0};
// So scrapes take at most a twentieth of the loop's time.
constexpr int kRestPerScrape = 19;

std::string CodeLabel(ErrorCode code) { return schema::ToMessage({code}).code(); }

}  // namespace

Monitor::Monitor(Parts parts)
    : parts_(std::move(parts)),
      webhooks_(parts_.loop, parts_.courier),
      passes_(kWorkBounds),
      commits_(kWorkBounds) {}

Duration Monitor::Since(Steady::time_point begun) {
  return std::chrono::duration_cast<Duration>(Steady::now() - begun);
}

void Monitor::Attach(control::Controller& controller) {
  controller_ = &controller;
  control::Journal& journal = controller.jobs().journal();
  journal.WatchWrites([this] { OnWriteBegun(); }, [this](bool stored) { OnWriteEnded(stored); });
  webhooks_.Attach(controller.rules(), journal, parts_.stored);
}

void Monitor::OnMoved(const control::JobRecord& job) {
  jobs_.OnMoved(controller_->rules(), job);
  AppendJobLine(job, gathered_lines_);
  webhooks_.OnMoved(job, controller_->jobs().last_event());
}

void Monitor::OnWriteBegun() {
  write_begun_ = Steady::now();
  if (!retries_commit_) lines_in_commit_ = std::exchange(gathered_lines_, {});
}

void Monitor::OnWriteEnded(bool stored) {
  retries_commit_ = !stored;
  if (!stored) {
    ++failed_commits_;
    return;
  }
  commits_.Observe(Since(write_begun_));
  if (!lines_in_commit_.empty()) WriteLogLines(std::exchange(lines_in_commit_, {}));
}

void Monitor::OnCallEnded(std::string_view method, std::optional<ErrorCode> failure) {
  const auto found = calls_.find(method);
  ++(found == calls_.end() ? calls_[std::string(method)] : found->second)[failure];
}

std::string Monitor::FreshMetrics() {
  Sheet sheet;
  ReportServer(sheet);
  jobs_.Report(controller_->rules(), sheet);
  ReportQueues(*controller_, sheet);
  ReportNodes(*controller_, parts_.list_agents(), sheet);
  webhooks_.Report(sheet);
  return ProcessMetrics(parts_.process, /*leads=*/true) + sheet.Text();
}

std::string Monitor::Metrics() {
  const Steady::time_point begun = Steady::now();
  if (begun < last_text_lasts_) return last_text_;
  last_text_ = FreshMetrics();
  last_text_lasts_ = Steady::now() + kRestPerScrape * Since(begun);
  return last_text_;
}

void Monitor::ReportServer(Sheet& sheet) const {
  const v1::Server server = parts_.describe_server();
  sheet.Gauge("berth_scheduling_paused", "1 while no job can start.")
      .Add(server.problem().empty() ? 0 : 1);
  sheet
      .Gauge("berth_config_refused", "1 while the config file is refused and an older is in force.")
      .Add(server.config_problem().empty() ? 0 : 1);
  sheet.Gauge("berth_bridge_problems", "Problems that keep configured bridges from working.")
      .Add(server.bridge_problems_size());
  sheet.Histogram("berth_pass_duration_seconds", "Of deciding what starts and what is evicted.")
      .Add({}, passes_);
  sheet.Histogram("berth_commit_duration_seconds", "Of making a batch of changes durable.")
      .Add({}, commits_);
  sheet.Counter("berth_commit_failures_total", "Writes that the database refused.")
      .Add(failed_commits_);

  const auto calls = sheet.Counter("berth_api_calls_total", "Calls that have ended, however.");
  const auto errors = sheet.Counter("berth_api_errors_total", "Calls that failed.");
  for (const auto& [name, by_code] : calls_) {
    const std::string_view method = name.empty() ? std::string_view("(none)") : name;
    // The faults of the server's own begin at 0, so that their first increase shows.
    for (const ErrorCode code : {ErrorCode::kInternal, ErrorCode::kUnavailable}) {
      errors.Add({{"method", method}, {"code", CodeLabel(code)}}, 0);
    }
    for (const auto& [failure, count] : by_code) {
      calls.Add({{"method", method}}, count);
      if (failure) errors.Add({{"method", method}, {"code", CodeLabel(*failure)}}, count);
    }
  }
}

}  // namespace berth::monitor
