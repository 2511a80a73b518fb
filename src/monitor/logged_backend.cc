#include "monitor/logged_backend.h"

#include <utility>

#include "base/text.h"

namespace berth::monitor {

void LoggedBackend::Connect(EventSink sink) {
  inner_.Connect([this, sink = std::move(sink)](const internal::Event& event) {
    if (event.has_ended()) OnEnded(event.ended());
    if (event.has_withdrawn()) {
      const internal::AttemptKey& key = event.withdrawn().key();
      Log(key, "withdrawn", {{"detail", event.withdrawn().message()}});
      attempts_.erase({key.job(), key.attempt()});
    }
    sink(event);
  });
}

void LoggedBackend::Send(const internal::Command& command) {
  if (command.has_start()) OnStart(command.start());
  if (command.has_forget()) attempts_.erase({command.forget().job(), command.forget().attempt()});
  if (command.has_stop()) {
    const internal::Stop& stop = command.stop();
    const auto found = attempts_.find({stop.key().job(), stop.key().attempt()});
    if (found != attempts_.end() && !std::exchange(found->second.stopping, true)) {
      Log(stop.key(), "stopping", {{"reason", stop.reason()}});
    }
  }
  inner_.Send(command);
}

void LoggedBackend::OnStart(const internal::Start& start) {
  const auto [entry, fresh] = attempts_.try_emplace({start.key().job(), start.key().attempt()});
  if (!fresh) return;
  Known& known = entry->second = {start.job_name(), start.queue(), start.owner()};
  std::string_view first_node;
  for (const internal::Start::Replica& replica : start.replicas()) {
    known.nodes.push_back(replica.node());
    if (first_node.empty() && !replica.elsewhere()) first_node = replica.node();
  }
  Log(start.key(), "taken on", {{"node", first_node}});
}

void LoggedBackend::OnEnded(const internal::Ended& ended) {
  const auto found = attempts_.find({ended.key().job(), ended.key().attempt()});
  if (found == attempts_.end() || ended.replica() >= found->second.nodes.size()) return;
  const std::string reason = ToLower(internal::Ended::Cause_Name(ended.cause()));
  std::vector<LogField> fields = {{"replica", int64_t{ended.replica()}},
                                  {"node", found->second.nodes[ended.replica()]},
                                  {"reason", reason},
                                  {"detail", ended.message()}};
  if (ended.has_exit_code()) fields.emplace_back("exit_code", int64_t{ended.exit_code()});
  if (ended.has_signal()) fields.emplace_back("signal", int64_t{ended.signal()});
  Log(ended.key(), "has a replica that ended", fields);
}

void LoggedBackend::Log(const internal::AttemptKey& key, std::string_view what,
                        const std::vector<LogField>& more) {
  const auto found = attempts_.find({key.job(), key.attempt()});
  if (found == attempts_.end()) return;
  std::vector<LogField> fields = {{"job", static_cast<int64_t>(key.job())},
                                  {"name", found->second.name},
                                  {"queue", found->second.queue},
                                  {"user", found->second.user},
                                  {"attempt", int64_t{key.attempt()}}};
  fields.insert(fields.end(), more.begin(), more.end());
  WriteLog(LogLevel::kInfo, fmt::format("job {} {}", key.job(), what), fields);
}

}  // namespace berth::monitor
