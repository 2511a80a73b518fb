#pragma once

#include <deque>

#include "base/text.h"
#include "control/testing/service_fixture.h"
#include "monitor/monitor.h"

namespace berth::monitor {

// Keeps each try until the test answers it.
class HeldCourier final : public Courier {
 public:
  struct Try {
    internal::Notice notice;
    Callback<Receipt> done;
  };

  void Send(const v1::WebhookConfig& /*webhook*/, const internal::Notice& notice,
            Callback<Receipt> done) override {
    tries.push_back({notice, std::move(done)});
  }

  std::deque<Try> tries;
};

// The real service, with a monitor.
class MonitorTest : public control::ServiceTest, private Loop {
 protected:
  ~MonitorTest() override { service_.reset(); }

  void SetUp() override { Crash(); }

  // And start again.
  void Crash() {
    service_.reset();
    courier_.tries.clear();
    stored_.settings = disk_.settings;
    monitor_.emplace(Monitor::Parts{.loop = *this,
                                    .stored = stored_,
                                    .courier = courier_,
                                    .describe_server = [] { return v1::Server(); },
                                    .list_agents = [this] { return agents_; }});
    options_.observer = &*monitor_;
    Restart();
  }

  // `series` is as in the text format, with ' for ". Nothing if there is none.
  std::optional<double> Value(std::string series) {
    std::ranges::replace(series, '\'', '"');
    const std::string text = monitor_->FreshMetrics();
    for (const std::string_view line : Split(text, '\n')) {
      if (line.starts_with(series + " "))
        return ParseNumber<double>(line.substr(series.size() + 1));
    }
    return std::nullopt;
  }

  control::StoredState stored_;
  HeldCourier courier_;
  std::vector<v1::Agent> agents_;
  std::optional<Monitor> monitor_;

 private:
  // The monitor is made before the loop that Restart makes.
  Time Now() const override { return loop_->Now(); }
  void Post(Task task) override { loop_->Post(std::move(task)); }
  Subscription After(Duration delay, Task task) override {
    return loop_->After(delay, std::move(task));
  }
};

}  // namespace berth::monitor
