#include "monitor/sheet.h"

#include <prometheus/text_serializer.h>

#include <algorithm>
#include <limits>
#include <map>

#include "base/text.h"

namespace berth::monitor {

using prometheus::ClientMetric;
using prometheus::MetricType;

struct Sheet::Family {
  ClientMetric& Series(Labels labels) {
    std::vector<ClientMetric::Label> key;
    key.reserve(labels.size());
    // One byte that is not UTF-8 would make Prometheus refuse the whole scrape.
    for (const auto& [label, value] : labels) key.push_back({std::string(label), Printable(value)});
    return series[key];
  }

  const char* name;
  const char* help;
  MetricType type;
  std::map<std::vector<ClientMetric::Label>, ClientMetric> series;
};

void Timings::Observe(Duration took) {
  const double seconds = std::max(ToSeconds(took), 0.0);
  ++counts_[std::ranges::lower_bound(bounds_, seconds) - bounds_.begin()];
  sum_ += seconds;
}

void Sheet::Metric::Add(Labels labels, double value) const {
  ClientMetric& series = family_->Series(labels);
  (family_->type == MetricType::Counter ? series.counter.value : series.gauge.value) += value;
}

void Sheet::Metric::Add(Labels labels, const Timings& timings) const {
  ClientMetric::Histogram& histogram = family_->Series(labels).histogram;
  histogram.bucket.resize(timings.counts_.size());
  uint64_t below = 0;
  for (size_t i = 0; i < timings.counts_.size(); ++i) {
    below += timings.counts_[i];
    histogram.bucket[i].cumulative_count += below;
    histogram.bucket[i].upper_bound =
        i < timings.bounds_.size() ? timings.bounds_[i] : std::numeric_limits<double>::infinity();
  }
  histogram.sample_count += below;
  histogram.sample_sum += timings.sum_;
}

Sheet::Sheet() = default;
Sheet::~Sheet() = default;

Sheet::Metric Sheet::Gauge(const char* name, const char* help) {
  families_.push_back(std::make_unique<Family>(Family{name, help, MetricType::Gauge}));
  return Metric(*families_.back());
}

Sheet::Metric Sheet::Counter(const char* name, const char* help) {
  const Metric metric = Gauge(name, help);
  metric.family_->type = MetricType::Counter;
  return metric;
}

Sheet::Metric Sheet::Histogram(const char* name, const char* help) {
  const Metric metric = Gauge(name, help);
  metric.family_->type = MetricType::Histogram;
  return metric;
}

std::string Sheet::Text() const {
  std::vector<prometheus::MetricFamily> families;
  families.reserve(families_.size());
  for (const auto& family : families_) {
    families.push_back({family->name, family->help, family->type});
    for (const auto& [labels, series] : family->series) {
      families.back().metric.emplace_back(series).label = labels;
    }
  }
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace berth::monitor
