#include "sim/swf.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/quantity.h"
#include "base/text.h"

namespace berth::sim {
namespace {

using Words = std::vector<std::string_view>;

// Fields count from 1, as in the format's definition.
struct Field {
  size_t number;
  std::string_view name;
};

constexpr Field kJob{1, "job number"};
constexpr Field kSubmit{2, "submit time"};
constexpr Field kRunTime{4, "run time"};
constexpr Field kAllocated{5, "allocated processors"};
constexpr Field kRequested{8, "requested processors"};
constexpr Field kLimit{9, "requested time"};
constexpr Field kUser{12, "user"};
constexpr double kLargestValue = 1e11;

Words SplitWords(std::string_view line) {
  Words words;
  for (line = Trim(line); !line.empty(); line = Trim(line.substr(words.back().size()))) {
    words.push_back(line.substr(0, line.find_first_of(" \t")));
  }
  return words;
}

Result<int64_t> ParseValue(std::string_view word) {
  const std::optional<double> number = ParseNumber<double>(word);
  if (!number || std::isnan(*number)) {
    return Invalid("\"{}\" is not a number: write one, or -1 if it is unknown", Printable(word));
  }
  if (std::abs(*number) > kLargestValue) return Invalid("{} is too large", word);
  return static_cast<int64_t>(*number);
}

Result<int64_t> ReadField(const Words& words, const Field& field) {
  Result<int64_t> value = ParseValue(words[field.number - 1]);
  if (!value) value.error().field = fmt::format("field {} ({})", field.number, field.name);
  return value;
}

// The value of the last header line "; NAME: value". 0 if there is none.
Result<int64_t> ReadHeader(const TextFile& file, const Words& lines, std::string_view name) {
  int64_t value = 0;
  for (int i = 0; i < std::ssize(lines); ++i) {
    const std::string_view line = Trim(lines[i]);
    if (!line.starts_with(';')) continue;
    const Words parts = Split(line.substr(1), ':');
    if (parts.size() < 2 || ToLower(Trim(parts[0])) != ToLower(name)) continue;
    const Words words = SplitWords(parts[1]);
    if (words.empty()) continue;
    BERTH_ASSIGN(value, file.At(i + 1, InField(name, ParseValue(words[0]))));
  }
  return value;
}

Result<int64_t> CountProcessors(const TextFile& file, const Words& lines, const Cluster& cluster) {
  if (cluster.nodes().empty()) {
    for (const std::string_view name : {"MaxProcs", "MaxNodes"}) {
      BERTH_ASSIGN(const int64_t stated, ReadHeader(file, lines, name));
      if (stated > 0) return stated;
    }
    return file.At<int64_t>(0, Invalid("the machine's size is unknown: add a line such as "
                                       "\"; MaxProcs: 128\", or give --cluster"));
  }
  int64_t milli = 0;
  for (const internal::Node& node : cluster.nodes()) {
    const auto cpu = node.resources().find(std::string(kCpu));
    if (cpu != node.resources().end() && !node.unschedulable()) {
      milli = std::min(milli + cpu->second, kMostCpus * kMilli);
    }
  }
  if (milli >= kMilli) return milli / kMilli;
  return file.At<int64_t>(0, Invalid("its jobs need CPUs, and the cluster has none: give it some"));
}

Result<> ReadJob(const Words& words, int64_t processors, Trace& trace) {
  if (words.size() < kUser.number) {
    return Invalid("this line has {}, and a job has 18: complete it, or start it with ;",
                   Count(std::ssize(words), "field"));
  }
  BERTH_TRY(ReadField(words, kJob));
  BERTH_ASSIGN(const int64_t submit, ReadField(words, kSubmit));
  BERTH_ASSIGN(const int64_t run_time, ReadField(words, kRunTime));
  BERTH_ASSIGN(const int64_t allocated, ReadField(words, kAllocated));
  BERTH_ASSIGN(const int64_t requested, ReadField(words, kRequested));
  BERTH_ASSIGN(const int64_t limit, ReadField(words, kLimit));

  const std::string_view id = words[kJob.number - 1];
  const int64_t size = requested > 0 ? requested : allocated;
  const DropCause* cause = size <= 0                                ? &kNoSize
                           : run_time <= 0                          ? &kNoRunTime
                           : limit <= 0                             ? &kNoTimeLimit
                           : submit < 0                             ? &kNoSubmitTime
                           : std::max(size, allocated) > processors ? &kTooLarge
                                                                    : nullptr;
  if (cause != nullptr) {
    Drop(trace.dropped, *cause, id);
    return {};
  }
  TraceJob& job = trace.jobs.emplace_back();
  job.id = id;
  job.user = words[kUser.number - 1];
  job.submit = Time(std::chrono::seconds(submit));
  job.run_time = std::chrono::seconds(run_time);
  job.spec.set_time(fmt::format("{}s", limit));
  job.spec.add_roles()->set_cpu(std::to_string(size));
  return {};
}

}  // namespace

bool LooksLikeSwf(const TextFile& file) {
  for (const std::string_view line : Split(file.text, '\n')) {
    const Words words = SplitWords(line);
    if (words.empty()) continue;
    if (words[0].starts_with(';')) {
      if (line.contains(':')) return true;
    } else {
      return words.size() >= kUser.number && ParseValue(words[0]);
    }
  }
  return false;
}

Result<Workload> ReadSwf(const TextFile& file, const Cluster& cluster) {
  const Words lines = Split(file.text, '\n');
  BERTH_ASSIGN(const int64_t processors, CountProcessors(file, lines, cluster));
  Workload workload{.trace = {.format = "swf"}};
  internal::Node machine;
  machine.set_name("machine");
  (*machine.mutable_resources())[std::string(kCpu)] = processors * kMilli;
  BERTH_TRY(workload.cluster.Add(std::move(machine)));

  for (int i = 0; i < std::ssize(lines); ++i) {
    const Words words = SplitWords(lines[i].substr(0, lines[i].find(';')));
    if (!words.empty()) BERTH_TRY(file.At(i + 1, ReadJob(words, processors, workload.trace)));
  }
  return workload;
}

}  // namespace berth::sim
