#pragma once

// What one scrape reports.

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/time.h"

namespace berth::monitor {

// How long something took, counted into buckets.
class Timings {
 public:
  // The buckets' upper bounds in seconds, rising. They outlive this.
  explicit Timings(std::span<const double> bounds) : bounds_(bounds), counts_(bounds.size() + 1) {}

  void Observe(Duration took);

 private:
  friend class Sheet;

  std::span<const double> bounds_;
  std::vector<uint64_t> counts_;
  double sum_ = 0;
};

class Sheet {
  struct Family;

 public:
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  // Good for as long as its sheet.
  class Metric {
   public:
    // Values with the same labels add up.
    void Add(Labels labels, double value) const;
    void Add(double value) const { Add({}, value); }
    void Add(Labels labels, const Timings& timings) const;

   private:
    friend class Sheet;
    explicit Metric(Family& family) : family_(&family) {}

    Family* family_;
  };

  Sheet();
  ~Sheet();

  // A metric is listed even while it has no series.
  Metric Gauge(const char* name, const char* help);
  Metric Counter(const char* name, const char* help);
  Metric Histogram(const char* name, const char* help);

  // In Prometheus' text format.
  std::string Text() const;

 private:
  std::vector<std::unique_ptr<Family>> families_;
};

}  // namespace berth::monitor
