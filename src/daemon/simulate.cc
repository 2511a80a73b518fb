#include "daemon/simulate.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "control/service.h"
#include "schema/config_rules.h"
#include "schema/config_rules_pools.h"
#include "schema/json.h"
#include "schema/names.h"
#include "sim/charts.h"
#include "sim/inputs.h"
#include "sim/replay.h"
#include "sim/report.h"
#include "sim/report_page.h"
#include "sim/report_text.h"
#include "sim/schedule_csv.h"
#include "sizer/settings.h"

namespace berth::daemon {
namespace {

namespace fs = std::filesystem;

// A line on standard error that is redrawn as the work advances, and wiped at the end.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label) : label_(std::move(label)) {}
  ~ProgressBar() {
    if (percent_ >= 0) std::fputs("\r\033[K", stderr);
  }

  void Show(double part) {
    constexpr int kWidth = 30;
    const int percent = static_cast<int>(100 * part);
    if (std::exchange(percent_, percent) == percent) return;
    fmt::print(stderr, "\r{} [{:{}}] {}%", label_, std::string(percent * kWidth / 100, '#'), kWidth,
               percent);
  }

 private:
  std::string label_;
  int percent_ = -1;
};

// Opened before the run, so that a bad path costs no time, and emptied only once there is a result.
struct OutFile {
  std::string path;
  Fd fd;
};

Result<> OfFlag(std::string_view flag, Result<> result) {
  if (!result) result.error().message = fmt::format("{}: {}", flag, result.error().message);
  return result;
}

Result<> CheckPolicy(const std::string& policy) {
  v1::Config config;
  config.mutable_scheduling()->set_policy(policy);
  return schema::CheckConfig(config);
}

Result<> CheckDuration(const std::string& text) {
  BERTH_TRY(ParseDuration(text));
  return {};
}

Result<OutFile> OpenOut(const SimulateFlags& flags, std::string_view flag,
                        const std::string& path) {
  std::vector<std::string> inputs = flags.clusters;
  inputs.insert(inputs.end(), {flags.trace, flags.config});
  for (const std::string& input : inputs) {
    if (std::error_code unknown; fs::equivalent(path, input, unknown)) {
      return Invalid("{} would overwrite {}, which is an input: name another file", flag, input);
    }
  }
  Fd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!fd) return SystemError("write " + path);
  return OutFile{path, std::move(fd)};
}

// One for each policy, or none without --out.
Result<std::vector<OutFile>> OpenOuts(const SimulateFlags& flags,
                                      const std::vector<std::string>& policies) {
  std::vector<OutFile> files;
  if (flags.out.empty()) return files;
  const bool several = policies.size() > 1;
  std::error_code unknown;
  const fs::file_status status = fs::status(flags.out, unknown);
  if (several && (flags.out.ends_with('/') || fs::is_directory(status) || fs::is_other(status))) {
    return Invalid("each policy gets a file of its own, so give --out a name like runs.csv");
  }
  for (const std::string& policy : policies) {
    fs::path path = flags.out;
    if (several) path.replace_extension(policy + path.extension().string());
    BERTH_ASSIGN(files.emplace_back(), OpenOut(flags, "--out", path));
  }
  return files;
}

// Nothing without --report.
Result<std::optional<OutFile>> OpenPage(const SimulateFlags& flags, std::span<const OutFile> outs) {
  if (flags.report.empty()) return std::nullopt;
  for (const OutFile& out : outs) {
    if (std::error_code unknown; fs::equivalent(flags.report, out.path, unknown)) {
      return Invalid("--out and --report both name {}: give each a file of its own", out.path);
    }
  }
  return OpenOut(flags, "--report", flags.report);
}

Result<> Write(const OutFile& file, std::string_view text) {
  std::error_code unknown;
  const bool emptied = !fs::is_regular_file(file.path, unknown) || ftruncate(file.fd.get(), 0) == 0;
  if (emptied && WriteAll(file.fd.get(), text)) return {};
  return SystemError("write " + file.path);
}

Result<> CheckSizing(const SimulateFlags& flags, const sim::ReplayOptions& options) {
  if (!flags.boot_time.empty() && std::ranges::none_of(options.config.pools(), schema::IsSized)) {
    return Invalid("--boot-time is for sized pools: give --config a file that has one");
  }
  for (const v1::PoolConfig& pool : options.config.pools()) {
    const auto sizing = sizer::ToSizingSettings(options.config, pool);
    if (!sizing) continue;
    if (flags.fill) {
      return Invalid(
          "no time passes in a fill, so pool {} could not grow: give its machines to "
          "--cluster, and leave it out of the config",
          pool.name());
    }
    const Duration most =
        std::min(sizing->start_timeout, sizer::ToHealthSettings(pool).max_start_time);
    if (options.boot_time >= most) {
      return Invalid(
          "pool {} gives a machine {} to start, and each would take {}: raise its "
          "health.maxStartTime and sizing.startTimeout, or lower --boot-time",
          pool.name(), FormatDuration(most), FormatDuration(options.boot_time));
    }
  }
  return {};
}

Result<sim::ReplayOptions> ReadOptions(const SimulateFlags& flags) {
  sim::ReplayOptions options{.mode = flags.fill ? sim::Mode::kFill : sim::Mode::kTimed,
                             .preemptible = flags.preemptible};
  if (!flags.config.empty()) {
    BERTH_ASSIGN(options.config, control::ReadConfig(flags.config));
  }
  if (!flags.eviction_cost.empty()) {
    BERTH_ASSIGN(options.eviction_cost, ParseDuration(flags.eviction_cost));
  }
  if (!flags.boot_time.empty()) {
    BERTH_ASSIGN(options.boot_time, ParseDuration(flags.boot_time));
  }
  BERTH_TRY(CheckSizing(flags, options));
  return options;
}

Result<sim::Schedule> ReplayUnder(const std::string& policy, const sim::Workload& workload,
                                  sim::ReplayOptions options) {
  options.config.mutable_scheduling()->set_policy(policy);
  ProgressBar bar(policy);
  if (isatty(STDERR_FILENO) != 0) options.on_progress = [&bar](double part) { bar.Show(part); };
  return sim::Replay(workload, options);
}

}  // namespace

Result<> CheckFlags(const SimulateFlags& flags) {
  for (const std::string& policy : flags.policies) {
    BERTH_TRY(OfFlag("--policy", CheckPolicy(policy)));
    if (std::ranges::count(flags.policies, policy) > 1) {
      return Invalid("--policy {} is given twice: remove one", policy);
    }
  }
  BERTH_TRY(OfFlag("--output", schema::CheckChoice(flags.output, {"table", "json"})));
  if (flags.fill && (flags.preemptible || !flags.eviction_cost.empty())) {
    return Invalid("--fill evicts nothing: leave out --preemptible and --eviction-cost");
  }
  if (!flags.boot_time.empty()) BERTH_TRY(OfFlag("--boot-time", CheckDuration(flags.boot_time)));
  if (flags.eviction_cost.empty()) return {};
  return OfFlag("--eviction-cost", CheckDuration(flags.eviction_cost));
}

Result<> RunSimulation(const SimulateFlags& flags) {
  BERTH_ASSIGN(const sim::ReplayOptions options, ReadOptions(flags));
  const bool grows = std::ranges::any_of(options.config.pools(), schema::IsSized);
  BERTH_ASSIGN(const sim::Workload workload,
               sim::ReadWorkload(flags.trace, flags.clusters, options.mode, grows));
  std::vector<std::string> policies = flags.policies;
  if (policies.empty()) {
    const v1::SchedulingConfig& scheduling = options.config.scheduling();
    policies.push_back(scheduling.has_policy() ? scheduling.policy() : "fair");
  }
  BERTH_ASSIGN(const std::vector<OutFile> outs, OpenOuts(flags, policies));
  BERTH_ASSIGN(const std::optional<OutFile> page, OpenPage(flags, outs));

  std::vector<sim::Schedule> schedules;
  for (const std::string& policy : policies) {
    BERTH_ASSIGN(schedules.emplace_back(), ReplayUnder(policy, workload, options));
  }
  v1::SimulationReport report = sim::Summarise(workload, schedules);
  // A failure to write one result must not cost the others.
  std::signal(SIGPIPE, SIG_IGN);
  Result<> written =
      WriteAll(STDOUT_FILENO, flags.output == "json" ? schema::ToJson(report, /*indented=*/true)
                                                     : sim::ToText(report));
  for (size_t i = 0; i < outs.size(); ++i) {
    if (Result<> wrote = Write(outs[i], sim::ToCsv(schedules[i])); !wrote) {
      written = std::move(wrote);
    } else if (outs.size() > 1) {
      fmt::print(stderr, "berth: the schedule under {} is in {}\n", policies[i], outs[i].path);
    }
  }
  if (page) {
    sim::AddCharts(workload, schedules, report);
    report.mutable_axes()->set_trace(Printable(fs::path(flags.trace).filename().native()));
    BERTH_TRY(Write(*page, sim::ToPage(report)));
  }
  return written;
}

}  // namespace berth::daemon
