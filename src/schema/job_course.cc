#include "schema/job_course.h"

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/text.h"
#include "schema/field_checks.h"
#include "schema/indices.h"

namespace berth::schema {
namespace {

constexpr uint32_t kMostRetries = 1000;
constexpr int kMostDependencies = 10'000;

Result<int> ParseSignal(std::string_view text) {
  std::string name = ToUpper(Trim(text));
  if (name.starts_with("SIG")) name.erase(0, 3);
  for (int signal = 1; signal < SIGSYS; ++signal) {
    if (name != sigabbrev_np(signal) && name != std::to_string(signal)) continue;
    if (signal != SIGKILL && signal != SIGSTOP) return signal;
    return Invalid("no process can handle {}: choose another, such as USR1", name);
  }
  return Invalid("\"{}\" is not a signal: write one like USR1 or TERM", Printable(text));
}

Result<> ReadWarning(const v1::JobSpec& spec, std::optional<Duration> time_limit, Course& course) {
  if (spec.has_warn_signal()) {
    BERTH_ASSIGN(course.warn_signal, InField("warnSignal", ParseSignal(spec.warn_signal())));
  }
  if (!spec.has_warn_before()) return {};
  if (!spec.has_warn_signal()) {
    return InField<void>("warnBefore", Invalid("also give the signal to send, as warnSignal"));
  }
  BERTH_ASSIGN(course.warn_before, InField("warnBefore", ParseTimeout(spec.warn_before())));
  if (!time_limit || course.warn_before < *time_limit) return {};
  return InField<void>("warnBefore", Invalid("this must be shorter than the time limit of {}",
                                             FormatDuration(*time_limit)));
}

Result<> CheckDeciders(const v1::JobSpec& spec) {
  std::vector<std::string> roles;
  for (const v1::Role& role : spec.roles()) roles.push_back(role.name());
  for (const std::string& name : spec.complete_when()) {
    if (std::ranges::count(roles, name) > 0) continue;
    return Invalid("there is no role \"{}\": choose {}", Printable(name), Enumerate(roles, "or"));
  }
  return {};
}

}  // namespace

Result<Dependency> ParseDependency(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view on = colon == std::string_view::npos ? "success" : text.substr(0, colon);
  const std::vector<std::string_view> name = Split(Trim(text.substr(colon + 1)), '_');
  const auto index = name.size() == 2 ? ParseNumber<uint32_t>(name[1]) : std::nullopt;
  const uint64_t job = name.size() == 1 || index ? ParseNumber<uint64_t>(name[0]).value_or(0) : 0;
  if (job != 0 && on == "success") return Dependency{job, Dependency::On::kSuccess, index};
  if (job != 0 && on == "failure") return Dependency{job, Dependency::On::kFailure, index};
  if (job != 0 && on == "any") return Dependency{job, Dependency::On::kAny, index};
  return Invalid(
      "\"{}\" is not a dependency: write a job's number, as in 41, 41_7, failure:41 or any:41",
      Printable(text));
}

Result<Course> CheckCourse(const v1::JobSpec& spec, std::optional<Duration> time_limit) {
  Course course;
  if (spec.retries() > kMostRetries) {
    return InField<Course>("retries", Invalid("a job has at most {}", kMostRetries));
  }
  BERTH_TRY(InField("completeWhen", CheckDeciders(spec)));
  if (spec.has_array()) BERTH_TRY(InField("array", ParseArray(spec.array())));
  if (spec.has_array() && (spec.stdin() || spec.tty())) {
    return InField<Course>("array", Invalid("an array has no input or terminal: leave those out"));
  }
  if (spec.after_size() > kMostDependencies) {
    return InField<Course>(
        "after", Invalid("a job has at most {}: wait for an array instead", kMostDependencies));
  }
  for (const std::string& text : spec.after()) {
    BERTH_ASSIGN(course.dependencies.emplace_back(), InField("after", ParseDependency(text)));
  }
  if (spec.has_stall_timeout()) {
    BERTH_ASSIGN(course.stall_timeout, InField("stallTimeout", ParseTimeout(spec.stall_timeout())));
  }
  if (spec.has_start_timeout()) {
    BERTH_ASSIGN(course.start_timeout, InField("startTimeout", ParseTimeout(spec.start_timeout())));
  }
  BERTH_TRY(ReadWarning(spec, time_limit, course));
  return course;
}

}  // namespace berth::schema
