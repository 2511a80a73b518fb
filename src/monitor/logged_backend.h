#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/log.h"
#include "control/backend.h"

namespace berth::monitor {

// For an agent: passes everything on, and logs the lives of the attempts that it runs.
class LoggedBackend final : public control::Backend {
 public:
  explicit LoggedBackend(Backend& inner) : inner_(inner) {}

  control::BackendTraits traits() const override { return inner_.traits(); }
  void Connect(EventSink sink) override;
  void Send(const internal::Command& command) override;
  void Close(const Task& done) override { inner_.Close(done); }

 private:
  struct Known {
    std::string name;
    std::string queue;
    std::string user;
    // By replica.
    std::vector<std::string> nodes;
    // The server repeats its commands on each new link.
    bool stopping = false;
  };
  using Key = std::pair<uint64_t, uint32_t>;

  void OnStart(const internal::Start& start);
  void OnEnded(const internal::Ended& ended);
  void Log(const internal::AttemptKey& key, std::string_view what,
           const std::vector<LogField>& more);

  Backend& inner_;
  std::map<Key, Known> attempts_;
};

}  // namespace berth::monitor
