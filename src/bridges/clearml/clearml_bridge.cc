#include "bridges/clearml/clearml_bridge.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/then.h"
#include "schema/config_rules_worker_bridges.h"

namespace berth::bridges::clearml {
namespace {

constexpr pull::ServiceNames kClearml{.bridge = "clearml",
                                      .title = "ClearML",
                                      .url_variable = "CLEARML_API_HOST",
                                      .access_key_variable = "CLEARML_API_ACCESS_KEY",
                                      .secret_key_variable = "CLEARML_API_SECRET_KEY",
                                      .id_variable = "CLEARML_TASK_ID",
                                      .timeout = std::chrono::seconds(30)};

constexpr Duration kUsualInterval = std::chrono::seconds(5);
// These are in poll intervals.
constexpr int kAnnouncementPolls = 6;
constexpr int kSecretPolls = 6;
constexpr int kRetellingPolls = 12;
constexpr int kMostPollsHeld = 4;

}  // namespace

const TaskInfo* ClearmlBridge::Sight::Find(const std::string& id) const {
  const auto found = tasks.find(id);
  return found == tasks.end() ? nullptr : &found->second;
}

const ClearmlBridge::Head* ClearmlBridge::Sight::HeadOf(const std::string& id) const {
  const auto found = std::ranges::find(heads, id, &Head::task);
  return found == heads.end() ? nullptr : &*found;
}

ClearmlBridge::ClearmlBridge(const Context& context)
    : Puller(context, kClearml, std::make_unique<Api>(context.loop)),
      rounds_(context.loop, kClearml.title, [this](const Callback<>& done) {
        Round([this, done](const Result<>& outcome) {
          EndRound(outcome);
          done(outcome);
        });
      }) {}

std::optional<v1::BridgesConfig> ClearmlBridge::OwnPart(const v1::Config& config) const {
  if (!config.bridges().has_clearml()) return std::nullopt;
  v1::BridgesConfig own;
  *own.mutable_clearml() = config.bridges().clearml();
  return own;
}

Result<pull::Endpoint> ClearmlBridge::FindEndpoint() const {
  return pull::LoadEndpoint(kClearml, settings().api(), "");
}

void ClearmlBridge::Begin() { rounds_.Start(Interval()); }

std::vector<std::string> ClearmlBridge::OwnProblems() const {
  if (!rounds_.problem().empty()) return {rounds_.problem(), queue_problem_};
  return {queue_problem_, step_problem_, offer_problem_, worker_problem_};
}

void ClearmlBridge::Deliver(const std::string& report, const Callback<>& done) {
  api().AddEvents(report, [done](const Result<>& added) {
    // Only a line for a task that has been deleted is refused, and nobody is left to read it.
    done(!added && added.error().code == ErrorCode::kRefused ? Result<>() : added);
  });
}

bool ClearmlBridge::MayStart(const pull::Item& item, const internal::Start& start) const {
  return item.run().has_attempt() && item.run().attempt() == start.key().attempt();
}

std::string ClearmlBridge::Worker() const {
  return pull::FirstOf(
      {settings().worker(), pull::Variable("CLEARML_WORKER_ID"), "berth-" + context().install_id});
}

Duration ClearmlBridge::Interval() const {
  return ParseDuration(settings().poll_interval()).value_or(kUsualInterval);
}

void ClearmlBridge::Round(const Callback<>& done) {
  sight_ = {.time = loop().Now()};
  ledger().Tidy(Time::max());
  if (!is_on() && ledger().OpenIds().empty() && registered_worker_.empty()) {
    rounds_.Stop();
    queue_problem_ = step_problem_ = offer_problem_ = worker_problem_ = "";
    return done({});
  }
  if (const Result<> keys = RefreshKeys(); !keys) return done(keys);
  // Without a view of its nodes, the server can neither start a task nor say that it cannot.
  if (!Hindrance().empty()) return done({});
  FindHeads(Then(done, [this, done] {
    std::vector<std::string> ids = ledger().OpenIds();
    for (const Head& head : sight_.heads) {
      if (std::ranges::count(ids, head.task) == 0) ids.push_back(head.task);
    }
    api().ReadTasks(ids, Then(done, [this, done](Api::Tasks tasks) {
                      sight_.tasks = std::move(tasks);
                      Act(done);
                    }));
  }));
}

void ClearmlBridge::FindHeads(const Callback<>& done) {
  if (!is_on()) {
    queue_problem_.clear();
    return done({});
  }
  std::vector<std::string> names;
  std::map<std::string, v1::ClearmlQueue> terms;
  for (const v1::ClearmlQueue& queue : settings().queues()) {
    names.push_back(queue.name());
    terms[queue.name()] = queue;
  }
  const auto peek_all = [this, names, terms, done](const std::map<std::string, std::string>& ids) {
    std::vector<std::string> known;
    std::vector<std::string> unknown;
    for (const std::string& name : names) (ids.contains(name) ? known : unknown).push_back(name);
    queue_problem_ = unknown.empty() ? ""
                                     : fmt::format("ClearML has no queue {}: create it there",
                                                   Printable(Enumerate(unknown, "or")));
    const auto peek = [this, terms, ids](const std::string& name, const Callback<>& next) {
      const Head head{.terms = terms.at(name), .queue_id = ids.at(name)};
      api().Peek(head.queue_id, [this, head, next](const Result<std::string>& task) {
        if (task) {
          sight_.queue_ids.push_back(head.queue_id);
          if (!task->empty()) sight_.heads.emplace_back(head).task = *task;
        } else if (task.error().code != ErrorCode::kRefused) {
          return next(std::unexpected(task.error()));
        } else if (queue_problem_.empty()) {
          queue_problem_ = fmt::format("the queue {} is closed to it: {}",
                                       Printable(head.terms.name()), task.error().message);
        }
        next({});
      });
    };
    pull::ForEach(loop(), known, peek, done);
  };
  api().FindQueues(names, Then(done, peek_all));
}

void ClearmlBridge::Act(const Callback<>& done) {
  GiveTurns();
  const auto serve_heads = [this, done](const Result<>& advanced) {
    Track(step_problem_, advanced);
    std::vector<std::string> heads;
    heads.reserve(sight_.heads.size());
    for (const Head& head : sight_.heads) heads.push_back(head.task);
    pull::ForEach(
        loop(), heads,
        [this](const std::string& id, const Callback<>& next) {
          ServeHead(*sight_.HeadOf(id), next);
        },
        [this, done](const Result<>& served) {
          Track(offer_problem_, served);
          Announce(done);
        });
  };
  const auto advance = [this](const std::string& id, const Callback<>& next) {
    Advance(id, [this, id, next](const Result<>& advanced) {
      if (!advanced) sight_.failures[ledger().At(id).job()] = advanced.error().message;
      next(advanced);
    });
  };
  pull::ForEach(loop(), ledger().OpenIds(), advance, serve_heads);
}

void ClearmlBridge::EndRound(const Result<>& outcome) {
  const std::string general = outcome ? Hindrance() : outcome.error().message;
  if (general.empty()) {
    const auto is_gone = [this](const std::string& id) {
      return sight_.HeadOf(id) == nullptr && ledger().Find(id) == nullptr;
    };
    std::erase_if(notes_, [&is_gone](const auto& each) { return is_gone(each.first); });
    std::erase_if(grown_, is_gone);
    std::erase_if(shelved_, is_gone);
  }
  // Room must not stand idle for as long as ClearML is out of reach.
  const Duration patience = kMostPollsHeld * Interval();
  for (const control::JobId job : held().Jobs()) {
    const std::string cause = pull::FirstOf({general, sight_.failures[job]});
    const Time since(Duration(held().Find(job)->start_micros()));
    if (cause.empty() || loop().Now() < since + patience) continue;
    held().Withdraw(job, "its task cannot be taken from ClearML: " + cause, patience);
  }
}

// Tasks are served whether or not this works.
void ClearmlBridge::Announce(const Callback<>& done) {
  const auto note = [this, done](const std::string& worker) {
    return [this, done, worker](const Result<>& answer) {
      worker_problem_ = answer ? "" : answer.error().message;
      // After a failure it registers again. One that cannot unregister expires.
      registered_worker_ = answer ? worker : "";
      registered_queues_ = sight_.queue_ids;
      done({});
    };
  };
  const std::string worker = Worker();
  const bool is_needed = is_on() || !ledger().OpenIds().empty();
  if (!registered_worker_.empty() && (!is_needed || registered_worker_ != worker)) {
    return api().Unregister(registered_worker_, note(""));
  }
  const bool is_known = registered_worker_ == worker && registered_queues_ == sight_.queue_ids;
  if (!is_needed || (is_known && loop().Now() < next_announcement_)) return done({});
  next_announcement_ =
      loop().Now() + std::min<Duration>(kAnnouncementPolls * Interval(), std::chrono::minutes(1));
  if (is_known) return api().ReportStatus(worker, sight_.queue_ids, note(worker));
  api().Register(worker, sight_.queue_ids, note(worker));
}

void ClearmlBridge::KeepSecret(const std::string& queue, const Callback<>& done) {
  if (!context().cluster) return done({});
  Result<std::string> name_space = schema::JobNamespace(server_config(), queue);
  if (name_space->empty()) name_space = secrets().DefaultNamespace();
  if (!name_space) return done(std::unexpected(name_space.error()));
  secrets().Ensure(KeySecret(*name_space), kSecretPolls * Interval(), done);
}

// A message that is lost is sent in a later round, if it still holds.
void ClearmlBridge::Say(const std::string& id, const std::string& reason,
                        const std::string& message, const Callback<>& done) {
  const TaskInfo* task = sight_.Find(id);
  const Notes& notes = notes_[id];
  const bool is_recent = loop().Now() < notes.told + kRetellingPolls * Interval();
  if (task == nullptr || task->message == message || (notes.reason == reason && is_recent)) {
    return done({});
  }
  api().SetMessage(id, session().Redact(message), [this, id, reason, done](const Result<>& said) {
    if (said || said.error().code == ErrorCode::kRefused) {
      notes_[id].reason = reason;
      notes_[id].told = loop().Now();
    }
    done({});
  });
}

void ClearmlBridge::Log(pull::Item& item, bool is_error, const std::string& text) {
  outbox().Add(item, "",
               Api::LogEvent(item.id(), Worker(), is_error, session().Redact("Berth: " + text),
                             loop().Now()));
}

}  // namespace berth::bridges::clearml
