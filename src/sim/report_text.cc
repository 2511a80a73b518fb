#include "sim/report_text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "base/quantity.h"
#include "base/text.h"
#include "base/time.h"

namespace berth::sim {
namespace {

using Figures = v1::SimulatedFigures;
using Row = std::vector<std::string>;

struct Resource {
  const char* key;
  const char* name;
  const char* plural;
};

constexpr std::array<Resource, 3> kResources = {
    {{"gpus", "GPU", "GPUs"}, {"cpu", "CPU", "CPUs"}, {"memory", "Memory", "Memory"}}};

struct Measure {
  std::string name;
  // Its heading in the table of queues; empty if it is not shown there.
  std::string heading;
  std::function<std::string(const Figures&)> format;
};

// The first `text_columns` are aligned to the left, and the others to the right.
std::string Align(std::vector<Row> rows, size_t text_columns) {
  for (Row& row : rows) std::ranges::transform(row, row.begin(), Printable);
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      text += i < text_columns ? row[i] + padding : padding + row[i];
      text += i + 1 < row.size() ? "   " : "\n";
    }
  }
  return text;
}

std::string FormatResource(std::string_view key, double amount) {
  if (key == kMemory) return FormatBytes(std::llround(std::min(amount, 0x1p62)));
  return fmt::format("{}", std::round(amount * 100) / 100);
}

void AddTimeMeasures(std::vector<Measure>& measures) {
  using Distribution = v1::Distribution;
  const auto add = [&](const char* name, const char* heading, auto distribution, auto statistic) {
    measures.push_back({name, heading, [=](const Figures& figures) {
                          const double seconds = ((figures.*distribution)().*statistic)();
                          return figures.jobs() == 0 ? "-" : FormatDuration(FromSeconds(seconds));
                        }});
  };
  add("Mean wait", "MEAN WAIT", &Figures::wait_seconds, &Distribution::mean);
  add("Median wait", "", &Figures::wait_seconds, &Distribution::p50);
  add("90% wait at most", "", &Figures::wait_seconds, &Distribution::p90);
  add("99% wait at most", "99% WAIT", &Figures::wait_seconds, &Distribution::p99);
  add("99.9% wait at most", "", &Figures::wait_seconds, &Distribution::p999);
  add("Longest wait", "LONGEST", &Figures::wait_seconds, &Distribution::max);
  add("Mean completion time", "", &Figures::completion_seconds, &Distribution::mean);
  measures.push_back({"Mean bounded slowdown", "SLOWDOWN", [](const Figures& figures) {
                        const double mean = figures.bounded_slowdown().mean();
                        return figures.jobs() == 0 ? "-" : fmt::format("{:.2f}", mean);
                      }});
  measures.push_back({"Evictions", "EVICTIONS",
                      [](const Figures& figures) { return std::to_string(figures.evictions()); }});
}

std::vector<Measure> ChooseMeasures(const v1::SimulationReport& report) {
  std::vector<Measure> measures = {
      {report.fill() ? "Jobs placed" : "Jobs run", "JOBS",
       [](const Figures& figures) { return std::to_string(figures.jobs()); }}};
  if (!report.fill()) AddTimeMeasures(measures);
  for (const Resource& resource : kResources) {
    if (!report.policies(0).total().allocated().contains(resource.key)) continue;
    const auto allocated = [&](const Figures& of) {
      return FormatResource(resource.key, of.allocated().at(resource.key));
    };
    const auto utilisation = [&](const Figures& of) {
      return fmt::format("{:.2f}%", 100 * of.utilisation().at(resource.key));
    };
    measures.push_back(
        {fmt::format("{} allocated{}", resource.plural, report.fill() ? "" : ", mean"),
         ToUpper(resource.plural), allocated});
    measures.push_back({fmt::format("{} utilisation", resource.name), "", utilisation});
  }
  return measures;
}

std::string DescribeInputs(const v1::SimulationReport& report) {
  std::vector<std::string> amounts;
  for (const auto& [key, name, plural] : kResources) {
    if (!report.capacity().contains(key)) continue;
    const std::string amount = FormatResource(key, report.capacity().at(key));
    amounts.push_back(key == kMemory ? amount + " of memory"
                                     : fmt::format("{} {}", amount, amount == "1" ? name : plural));
  }
  std::vector<std::string> places;
  if (report.nodes() > 0 || !report.policies(0).has_all_pools()) {
    places.push_back(fmt::format("{}{}{}", Count(report.nodes(), "node"),
                                 amounts.empty() ? "" : " with ", Enumerate(amounts)));
  }
  if (const auto& pools = report.policies(0).pools(); !pools.empty()) {
    places.push_back(Count(static_cast<int64_t>(pools.size()), "sized pool"));
  }
  return fmt::format("{} on {}\n", Count(report.jobs(), "job"), Join(places, ", and on "));
}

std::string FormatHours(double hours) { return fmt::format("{:.2f}", hours); }

std::string ComparePolicies(const v1::SimulationReport& report,
                            const std::vector<Measure>& measures) {
  std::vector<Row> rows = {{""}};
  for (const v1::PolicyReport& policy : report.policies()) rows[0].push_back(policy.policy());
  for (const Measure& measure : measures) {
    Row& row = rows.emplace_back(Row{measure.name});
    for (const auto& policy : report.policies()) row.push_back(measure.format(policy.total()));
  }
  if (!report.policies(0).has_all_pools()) return Align(rows, 1);
  Row paid = {"Paid GPU-hours"};
  Row idle = {"Idle GPU-hours"};
  for (const v1::PolicyReport& policy : report.policies()) {
    paid.push_back(FormatHours(policy.all_pools().paid_gpu_hours()));
    idle.push_back(FormatHours(policy.all_pools().idle_gpu_hours()));
  }
  rows.insert(rows.end(), {paid, idle});
  return Align(rows, 1);
}

std::string ComparePools(const v1::SimulationReport& report) {
  std::set<std::string> pools;
  for (const auto& [pool, cost] : report.policies(0).pools()) pools.insert(pool);
  if (pools.empty()) return "";
  std::vector<Row> rows = {
      {"POOL", "POLICY", "MACHINES", "AT ONCE", "HOURS", "PAID GPU-HOURS", "IDLE GPU-HOURS"}};
  for (const std::string& pool : pools) {
    for (const v1::PolicyReport& policy : report.policies()) {
      const v1::SimulatedCost& cost = policy.pools().at(pool);
      rows.push_back({pool, policy.policy(), std::to_string(cost.machines()),
                      std::to_string(cost.most_machines()), FormatHours(cost.machine_hours()),
                      FormatHours(cost.paid_gpu_hours()), FormatHours(cost.idle_gpu_hours())});
    }
  }
  return "\n" + Align(rows, 2);
}

std::string CompareQueues(const v1::SimulationReport& report, std::vector<Measure> measures) {
  std::set<std::string> queues;
  for (const v1::PolicyReport& policy : report.policies()) {
    for (const auto& [queue, figures] : policy.queues()) queues.insert(queue);
  }
  if (queues.size() < 2) return "";
  std::erase_if(measures, [](const Measure& measure) { return measure.heading.empty(); });
  std::vector<Row> rows = {{"QUEUE", "POLICY"}};
  for (const Measure& measure : measures) rows[0].push_back(measure.heading);
  for (const std::string& queue : queues) {
    for (const v1::PolicyReport& policy : report.policies()) {
      if (!policy.queues().contains(queue)) continue;
      const Figures& figures = policy.queues().at(queue);
      Row& row = rows.emplace_back(Row{queue, policy.policy()});
      for (const Measure& measure : measures) row.push_back(measure.format(figures));
    }
  }
  return "\n" + Align(rows, 2);
}

std::string DescribeDrops(const v1::SimulationReport& report) {
  // Most lines hold for every policy, and are then given once.
  std::map<std::string, std::vector<std::string>> policies_by_line;
  for (const v1::PolicyReport& policy : report.policies()) {
    for (const v1::DroppedJobs& dropped : policy.dropped()) {
      const std::string& detail = dropped.first_detail();
      const std::string line =
          fmt::format("{} {} ({}job {}){}{}", Count(dropped.count(), "job"), dropped.message(),
                      dropped.count() > 1 ? "first " : "", Printable(dropped.first_job()),
                      detail.empty() ? "" : "\n    ", Printable(detail));
      policies_by_line[line].push_back(policy.policy());
    }
  }
  std::string text = policies_by_line.empty() ? "" : "\nDropped:\n";
  for (const auto& [line, policies] : policies_by_line) {
    const bool always = std::ssize(policies) == report.policies_size();
    text += fmt::format("  {}{}\n", always ? "" : "under " + Enumerate(policies) + ", ", line);
  }
  return text;
}

}  // namespace

std::string ToText(const v1::SimulationReport& report) {
  const std::vector<Measure> measures = ChooseMeasures(report);
  return DescribeInputs(report) + "\n" + ComparePolicies(report, measures) +
         CompareQueues(report, measures) + ComparePools(report) + DescribeDrops(report);
}

}  // namespace berth::sim
