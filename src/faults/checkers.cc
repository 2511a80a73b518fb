#include "faults/checkers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/result.h"

namespace berth::faults {
namespace {

// Time enough for an agent to return or its lease to run out, and for the grace.
constexpr Duration kLongestHalfGang = std::chrono::seconds(60);

template <typename... Args>
std::unexpected<Error> Finding(fmt::format_string<Args...> format, Args&&... args) {
  return Fail(ErrorCode::kInternal, format, std::forward<Args>(args)...);
}

std::string Where(const Run& run) {
  return fmt::format("job {} attempt {} replica {} on {} (from {:.6f})", run.job, run.attempt,
                     run.replica, run.node, ToSeconds(run.start));
}

bool IsEnd(v1::Job::State state) {
  return state == v1::Job::succeeded || state == v1::Job::failed || state == v1::Job::cancelled;
}

Duration EndOf(const History& history, const Run& run) { return run.end.value_or(history.end); }

// Its array, if it is a task.
JobId WholeOf(const History& history, JobId id) {
  const auto job = history.jobs.find(id);
  return job != history.jobs.end() && job->second.has_task() ? job->second.task().array() : id;
}

// Requeueing a task brings back its array, and the other way round.
bool MayBeRequeued(const History& history, JobId id) {
  return std::ranges::any_of(history.requeued, [&](JobId asked) {
    return WholeOf(history, asked) == WholeOf(history, id);
  });
}

const Run* FindRun(const History& history, JobId job, uint32_t attempt, int replica) {
  const auto found = std::ranges::find_if(history.runs, [&](const Run& run) {
    return run.job == job && run.attempt == attempt && run.replica == replica;
  });
  return found == history.runs.end() ? nullptr : &*found;
}

Result<> NoJobIsLost(const History& history) {
  const auto has = [&](JobId id, const std::string& name) {
    return history.jobs.contains(id) && history.jobs.at(id).name() == name;
  };
  for (const Submission& submission : history.submissions) {
    for (const std::vector<JobId>& ids : submission.acknowledgements) {
      for (const JobId id : ids) {
        if (has(id, submission.name)) continue;
        return Finding("{} was acknowledged as job {}, which is gone", submission.name, id);
      }
    }
  }
  for (const Run& run : history.runs) {
    if (!has(run.job, run.job_name)) return Finding("{} has no record", Where(run));
  }
  return {};
}

Result<> NoJobIsDoubled(const History& history) {
  std::map<std::string, size_t> jobs;
  std::set<std::pair<JobId, uint32_t>> tasks;
  for (const auto& [id, job] : history.jobs) {
    if (!job.has_task()) {
      ++jobs[job.name()];
    } else if (!tasks.emplace(job.task().array(), job.task().index()).second) {
      return Finding("array {} has two tasks for index {}", job.task().array(), job.task().index());
    }
  }
  for (const Submission& submission : history.submissions) {
    const size_t made = jobs[submission.name];
    if (made == 0 || made == submission.jobs) continue;
    return Finding("{} asked for {} jobs, and made {}", submission.name, submission.jobs, made);
  }
  return {};
}

Result<> NothingRunsTwice(const History& history) {
  for (const Run& later : history.runs) {
    for (const Run& earlier : history.runs) {
      if (&earlier == &later) break;
      if (earlier.job != later.job) continue;
      if (earlier.attempt == later.attempt) {
        if (earlier.replica == later.replica) return Finding("{} had run before", Where(later));
      } else if (!earlier.given_up && !later.given_up && EndOf(history, earlier) > later.start) {
        return Finding("{} ran beside {}", Where(later), Where(earlier));
      }
    }
  }
  return {};
}

Result<> NoNodeIsOverFull(const History& history) {
  for (const Run& newcomer : history.runs) {
    int64_t cpu_milli = 0;
    int64_t gpu_milli = 0;
    std::map<uint32_t, int64_t> devices;
    for (const Run& run : history.runs) {
      if (run.start > newcomer.start || EndOf(history, run) <= newcomer.start ||
          run.node != newcomer.node) {
        continue;
      }
      cpu_milli += run.cpu_milli;
      gpu_milli += run.gpu_milli;
      for (const uint32_t device : run.devices) {
        devices[device] += run.gpu_milli / std::ssize(run.devices);
        if (device < kNodeGpus && devices[device] <= 1000) continue;
        return Finding("{} found GPU {} taken", Where(newcomer), device);
      }
    }
    if (cpu_milli > kNodeCpuMilli || gpu_milli > kNodeGpus * 1000) {
      return Finding("{} made {}m CPU and {}m GPU", Where(newcomer), cpu_milli, gpu_milli);
    }
  }
  return {};
}

Result<> NoHalfGangLasts(const History& history) {
  for (const Run& run : history.runs) {
    const Duration since = std::max(run.start, history.calm);
    for (int replica = 0; replica < run.gang_size; ++replica) {
      const Run* peer = FindRun(history, run.job, run.attempt, replica);
      const Duration end = EndOf(history, run);
      const Duration before = (peer == nullptr ? end : std::min(end, peer->start)) - since;
      const bool died = peer != nullptr && peer->end && !peer->succeeded;
      const Duration after = died ? end - std::max(*peer->end, since) : Duration();
      if (std::max(before, after) <= kLongestHalfGang) continue;
      return Finding("{} ran for {} without replica {}, after faults had stopped", Where(run),
                     FormatDuration(std::max(before, after)), replica);
    }
  }
  return {};
}

Result<> EverythingFinishes(const History& history) {
  for (const auto& [id, job] : history.jobs) {
    if (IsEnd(job.state())) continue;
    return Finding("job {} is still {} ({}: {}); {}", id, v1::Job::State_Name(job.state()),
                   job.reason(), job.message(), history.unfinished);
  }
  if (!history.unfinished.empty()) return Finding("{}", history.unfinished);
  return {};
}

Result<> EndedJobsStayEnded(const History& history) {
  for (const auto& [time, event] : history.events) {
    const JobId id = event.job_id();
    if (!IsEnd(event.state()) || MayBeRequeued(history, id)) continue;
    if (!history.jobs.contains(id) || history.jobs.at(id).state() != event.state()) {
      return Finding("job {} was seen as {}, and no longer is", id,
                     v1::Job::State_Name(event.state()));
    }
    for (const Run& run : history.runs) {
      if (run.job != id || run.given_up || EndOf(history, run) <= time) continue;
      return Finding("{} ran after its job was seen to end", Where(run));
    }
  }
  for (const auto& [id, attempts] : history.cancelled) {
    if (MayBeRequeued(history, id) || !history.jobs.contains(id)) continue;
    if (history.jobs.at(id).attempts_size() <= attempts) continue;
    return Finding("job {} had another attempt after it was cancelled", id);
  }
  return {};
}

Result<> EventsAreSeenInOrder(const History& history) {
  std::vector<const v1::Event*> seen;
  for (const auto& [time, event] : history.events) {
    if (event.sequence() == seen.size() + 1) seen.push_back(&event);
    if (event.sequence() > seen.size()) return Finding("event {} was left out", seen.size() + 1);
    const v1::Event& first = *seen.at(event.sequence() - 1);
    if (first.job_id() != event.job_id() || first.state() != event.state()) {
      return Finding("there were two events with the number {}", event.sequence());
    }
  }
  return {};
}

Result<> SuccessIsReal(const History& history) {
  for (const auto& [id, job] : history.jobs) {
    if (job.state() != v1::Job::succeeded || job.has_array()) continue;
    if (job.attempts().empty()) return Finding("job {} succeeded without an attempt", id);
    const v1::Attempt& last = *job.attempts().rbegin();
    const auto& deciders = job.spec().complete_when();
    for (int i = 0; i < last.replicas_size(); ++i) {
      if (!deciders.empty() && std::ranges::count(deciders, last.replicas(i).role()) == 0) continue;
      const Run* run = FindRun(history, id, last.number(), i);
      if (run == nullptr || !run->succeeded) {
        return Finding("job {} succeeded, and its replica {} did not", id, i);
      }
    }
  }
  return {};
}

// Only a replica that was lost may lack the end of its output.
Result<> OutputIsWhole(const History& history) {
  std::map<JobId, size_t> explained;
  for (const Run& run : history.runs) {
    if (!history.jobs.contains(run.job)) continue;
    if (!history.logs.contains(WholeOf(history, run.job))) {
      return Finding("the output of {} cannot be read", Where(run));
    }
    const v1::Job& job = history.jobs.at(run.job);
    if (std::cmp_greater_equal(run.attempt, job.attempts_size())) {
      return Finding("{} is not among its job's attempts", Where(run));
    }
    const v1::Replica& replica = job.attempts(static_cast<int>(run.attempt)).replicas(run.replica);
    int lines = 0;
    for (const v1::LogChunk& chunk : history.logs.at(WholeOf(history, run.job))) {
      if (chunk.index() != job.task().index() || chunk.attempt() != run.attempt ||
          chunk.rank() != replica.rank() || chunk.role() != replica.role()) {
        continue;
      }
      if (chunk.data() != LineOf(run.job, run.attempt, run.replica, lines)) {
        return Finding("{} has \"{}\" as its line {}", Where(run), chunk.data(), lines);
      }
      ++lines;
    }
    explained[WholeOf(history, run.job)] += lines;
    if (lines < run.lines && replica.state() == v1::Replica::ended && replica.reason() != "lost") {
      return Finding("{} wrote {} lines, and {} were kept", Where(run), run.lines, lines);
    }
  }
  for (const auto& [id, chunks] : history.logs) {
    if (chunks.size() > explained[id]) return Finding("job {} has output that nothing wrote", id);
  }
  return {};
}

}  // namespace

std::string LineOf(JobId job, uint32_t attempt, int replica, int number) {
  return fmt::format("{}.{}.{}:{}", job, attempt, replica, number);
}

std::vector<Violation> Check(const History& history) {
  using Checker = std::pair<std::string_view, Result<> (*)(const History&)>;
  constexpr std::array kCheckers = {
      Checker{"lost-job", NoJobIsLost},         Checker{"doubled-job", NoJobIsDoubled},
      Checker{"ran-twice", NothingRunsTwice},   Checker{"over-full", NoNodeIsOverFull},
      Checker{"half-gang", NoHalfGangLasts},    Checker{"unfinished", EverythingFinishes},
      Checker{"came-back", EndedJobsStayEnded}, Checker{"events", EventsAreSeenInOrder},
      Checker{"false-success", SuccessIsReal},  Checker{"output", OutputIsWhole}};
  std::vector<Violation> violations;
  for (const auto& [name, check] : kCheckers) {
    if (Result<> held = check(history); !held) violations.push_back({name, held.error().message});
  }
  return violations;
}

}  // namespace berth::faults
