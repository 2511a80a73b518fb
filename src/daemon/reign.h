#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "daemon/candidate.h"
#include "daemon/fuse.h"

namespace berth::daemon {

// Keeps a mandate, on a thread of its own so that loading or a long pass does not lose it. If it
// cannot, the fuse blows. Destroy it once nothing acts any more: a standby then takes over at once.
class Reign {
 public:
  // A server whose loop is stuck for this long gives up the lead.
  static constexpr Duration kLongestStall = std::chrono::seconds(30);

  Reign(store::Leadership& leadership, const Mandate& mandate, v1::Leader self, Duration term,
        std::unique_ptr<Fuse> fuse);
  Reign(const Reign&) = delete;
  Reign& operator=(const Reign&) = delete;
  ~Reign();

  int64_t epoch() const { return epoch_; }
  v1::Leader self() const;
  // Tells the standbys where this server listens.
  void Announce(const std::string& listen, const std::string& grpc_listen);
  // Once it has been called, it must be within each kLongestStall.
  void NoteProgress();
  // The process is replaced at once, and stands by.
  void Abdicate(std::string_view why);

 private:
  void Keep();

  store::Leadership& leadership_;
  const int64_t epoch_;
  const Duration term_;
  mutable std::mutex mutex_;
  std::condition_variable ended_;
  std::unique_ptr<Fuse> fuse_;
  v1::Leader self_;
  std::optional<Duration> last_progress_;
  bool is_over_ = false;
  std::thread thread_;
};

}  // namespace berth::daemon
