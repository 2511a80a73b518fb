#include "demo/pretend_backend.h"

#include <algorithm>
#include <csignal>
#include <set>
#include <utility>

#include "base/text.h"

namespace berth::demo {
namespace {

// So that a visitor sees the state `starting`.
constexpr Duration kStartUp = std::chrono::seconds(1);
// Each line is a write to the store. Training runs print less often the more of them there are.
constexpr size_t kFewestTicksBetweenLines = 3;
constexpr size_t kMostLinesPerTick = 40;
// Replicas that leave their port to Berth get those after it.
constexpr int kMasterPort = 20000;
constexpr int kPorts = 40000;

internal::Ended Stopped() {
  internal::Ended ended;
  ended.set_cause(internal::Ended::STOPPED);
  ended.set_signal(SIGTERM);
  return ended;
}

}  // namespace

void PretendBackend::Connect(EventSink sink) {
  sink_ = std::move(sink);
  loop_.Post([this] { ReportNodes(); });
  next_tick_ = loop_.After(tick_, [this] { Tick(); });
}

void PretendBackend::Send(const internal::Command& command) {
  if (command.has_start()) loop_.Post([this, start = command.start()] { Take(start); });
  if (command.has_stop()) {
    loop_.Post([this, key = command.stop().key()] {
      const auto found = attempts_.find(key.job());
      if (found == attempts_.end() || found->second.start.key().attempt() != key.attempt()) return;
      PrintProgress(found->second);
      End(key.job(), Stopped());
    });
  }
  if (command.session().has_open()) {
    loop_.Post([this, id = command.session().id()] { RefuseSession(id); });
  }
}

void PretendBackend::BreakBusiestNode() {
  // By node, then by whole job, since an array's tasks count as one against a node.
  std::map<std::string, std::set<uint64_t>> jobs;
  for (const auto& [job, attempt] : attempts_) {
    const internal::Start& start = attempt.start;
    jobs[start.replicas(0).node()].insert(start.has_task() ? start.task().array() : job);
  }
  if (jobs.empty()) return;
  const std::string node = std::ranges::max_element(jobs, {}, [](const auto& each) {
                             return each.second.size();
                           })->first;
  internal::Ended lost;
  lost.set_cause(internal::Ended::LOST);
  lost.set_message("Xid 79: a GPU has fallen off the bus");
  for (auto next = attempts_.begin(); next != attempts_.end();) {
    auto& [job, attempt] = *next++;
    if (attempt.start.replicas(0).node() != node) continue;
    PrintProgress(attempt);
    End(job, lost);
  }
}

Time PretendBackend::EndOf(const Attempt& attempt) {
  return Time(Duration(attempt.start.start_micros())) + kStartUp + attempt.script.length();
}

void PretendBackend::ReportNodes() {
  internal::Event event;
  // As a machine with a container engine, it takes jobs with an image and without.
  event.mutable_site()->set_runs_images(true);
  sink_(event);
  for (internal::Node& node : cluster_.Nodes()) {
    *event.mutable_node() = std::move(node);
    sink_(event);
  }
  event.mutable_health();
  sink_(event);
}

// A Start that only moves the deadline changes nothing here: the controller sends Stop then.
void PretendBackend::Take(const internal::Start& start) {
  if (attempts_.contains(start.key().job())) return;
  Attempt& attempt =
      attempts_.emplace(start.key().job(), Attempt{start, {start, cluster_.seed}}).first->second;
  const internal::Start::Replica& first = start.replicas(0);
  attempt.has_started = first.state() == v1::Replica::running;
  attempt.printed = std::chrono::seconds(ParseNumber<int64_t>(first.output_cursor()).value_or(0));
  if (!attempt.has_started && !is_live()) Begin(attempt);
}

void PretendBackend::RefuseSession(uint64_t id) {
  internal::Event event;
  event.mutable_session()->set_id(id);
  event.mutable_session()->set_failure(
      "this cluster is simulated, so there is no process to enter and no port to reach: try that "
      "on a real server");
  sink_(event);
}

void PretendBackend::Tick() {
  next_tick_ = loop_.After(tick_, [this] { Tick(); });
  ++ticks_;
  const size_t period = std::max(kFewestTicksBetweenLines, attempts_.size() / kMostLinesPerTick);
  const Time now = loop_.Now();
  for (auto next = attempts_.begin(); next != attempts_.end();) {
    auto& [job, attempt] = *next++;
    const Duration age = now - Time(Duration(attempt.start.start_micros()));
    if (!attempt.has_started) {
      if (age >= kStartUp) Begin(attempt);
    } else if (now >= EndOf(attempt)) {
      Finish(job);
    } else if (is_live() && (job + ticks_) % (attempt.script.trains() ? period : 2) == 0) {
      PrintProgress(attempt);
    }
  }
}

void PretendBackend::Begin(Attempt& attempt) {
  attempt.has_started = true;
  const internal::Start& start = attempt.start;
  for (int i = 0; i < start.replicas_size(); ++i) {
    const internal::Start::Replica& replica = start.replicas(i);
    const v1::Role& role = start.roles(static_cast<int>(replica.role())).spec();
    internal::Event event;
    *event.mutable_started()->mutable_key() = start.key();
    event.mutable_started()->set_replica(i);
    event.mutable_started()->set_address(replica.node());
    const int picked = role.has_port() ? kMasterPort + 1 + i % kPorts : kMasterPort;
    event.mutable_started()->set_port(role.port() != 0 ? role.port() : picked);
    sink_(event);
    if (role.has_port()) {
      *event.mutable_ready()->mutable_key() = start.key();
      event.mutable_ready()->set_replica(i);
      sink_(event);
    }
    Print(attempt, i, attempt.script.Opening(replica));
  }
}

void PretendBackend::Print(const Attempt& attempt, uint32_t replica, std::string text,
                           bool is_error) {
  if (text.empty()) return;
  internal::Event event;
  internal::Output& output = *event.mutable_output();
  *output.mutable_key() = attempt.start.key();
  output.set_replica(replica);
  output.set_stream(is_error ? v1::LogChunk::err : v1::LogChunk::out);
  output.set_data(std::move(text));
  output.set_cursor(std::to_string(attempt.printed.count()));
  sink_(event);
}

void PretendBackend::PrintProgress(Attempt& attempt) {
  if (!attempt.has_started) return;
  const auto until = std::chrono::floor<std::chrono::seconds>(
      loop_.Now() - (EndOf(attempt) - attempt.script.length()));
  const std::chrono::seconds from =
      std::exchange(attempt.printed, std::max(until, attempt.printed));
  Print(attempt, 0, attempt.script.Progress(from, until));
}

void PretendBackend::Finish(uint64_t job) {
  Attempt& attempt = attempts_.at(job);
  const Script::Ending& ending = attempt.script.ending();
  PrintProgress(attempt);
  Print(attempt, ending.replica, ending.last_words, ending.exit_code != 0);
  internal::Ended ended;
  ended.set_replica(ending.replica);
  ended.set_cause(ending.cause);
  ended.set_exit_code(ending.exit_code);
  if (!is_live()) ended.set_time_micros(EndOf(attempt).time_since_epoch().count());
  End(job, ended);
}

void PretendBackend::End(uint64_t job, const internal::Ended& first) {
  const internal::Start start = std::move(attempts_.extract(job).mapped().start);
  const bool succeeds = first.has_exit_code() && first.exit_code() == 0;
  internal::Ended other = succeeds ? first : Stopped();
  other.set_time_micros(first.time_micros());
  const auto report = [&](const internal::Ended& ended) {
    internal::Event event;
    *event.mutable_ended() = ended;
    *event.mutable_ended()->mutable_key() = start.key();
    sink_(event);
  };
  report(first);
  for (uint32_t i = 0; std::cmp_less(i, start.replicas_size()); ++i) {
    other.set_replica(i);
    if (i != first.replica()) report(other);
  }
}

}  // namespace berth::demo
