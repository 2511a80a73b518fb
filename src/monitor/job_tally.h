#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>

#include "control/job_record.h"
#include "control/rules.h"
#include "monitor/sheet.h"

namespace berth::monitor {

// A pod may name any queue, so those that the config does not list share one label.
std::string_view QueueLabel(const control::Rules& rules, const std::string& queue);

// Counts what has happened to jobs since the server began to lead. An array counts as its tasks.
class JobTally {
 public:
  void OnMoved(const control::Rules& rules, const control::JobRecord& job);
  void Report(const control::Rules& rules, Sheet& sheet);

 private:
  struct Counts {
    Counts();

    double submitted = 0;
    double scheduled = 0;
    // By reason, each of which is one of a fixed list.
    std::map<std::string_view, double> evictions;
    std::map<std::string_view, double> restarts;
    std::map<std::pair<v1::Job::State, std::string_view>, double> ended;
    Timings waits;
    Timings starts;
  };

  Counts& Of(std::string_view queue);

  std::map<std::string, Counts, std::less<>> by_queue_;
};

}  // namespace berth::monitor
