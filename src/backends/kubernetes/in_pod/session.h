#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "backends/kubernetes/in_pod/doorway.h"
#include "control/backend.h"
#include "kube/client.h"
#include "kube/credentials.h"

namespace berth::backends::kubernetes {

// What all kinds of session share: their events, in order and at the controller's pace.
class Session {
 public:
  struct Setting {
    uint64_t id = 0;
    kube::Client& client;
    kube::Credentials& credentials;
    std::shared_ptr<Doorway> doorway;
    control::Backend::EventSink emit;
    // It has nothing more to do. Destroy it later.
    Task on_over;
  };

  explicit Session(Setting setting);
  virtual ~Session() = default;

  void OnInput(const v1::SessionInput& input);
  void OnTaken(uint64_t bytes);
  // The client has left.
  void Close();

 protected:
  virtual void Write(std::string_view data, Task sent) = 0;
  virtual void EndInput() = 0;
  virtual void Resize(const v1::Terminal& /*size*/) {}
  // Whether to stop reading, because output waits.
  virtual void SetPaused(bool paused) = 0;
  // The replica has started or ended.
  virtual void OnReplicaChanged();
  // Nothing has come for a while since it ended.
  virtual void OnSilent();
  virtual void HangUp() { Leave(); }

  void SayOpened();
  void Say(std::string_view data, bool is_error = false);
  // Ends the session, after the output so far. Only the first call counts.
  void Finish(const Result<int>& exit_code);
  void Leave() const { setting_.on_over(); }
  // `command` must be open.
  void EndInputOf(kube::RemoteCommand& command, bool has_terminal);

  const Setting& setting() const { return setting_; }
  Doorway& doorway() const { return *setting_.doorway; }
  Loop& loop() const { return setting_.client.loop(); }
  bool paused() const { return !outbox_.empty(); }

 private:
  void Queue(v1::SessionOutput output);
  void Flush();
  void Emit(internal::SessionEvent event) const;
  void AwaitSilence();

  const Setting setting_;
  std::deque<internal::SessionEvent> outbox_;
  uint64_t untaken_bytes_ = 0;
  bool was_paused_ = false;
  bool opened_ = false;
  bool finished_ = false;
  bool closed_ = false;
  bool heard_ = false;
  Subscription watcher_;
  Subscription noticing_;
  Subscription silence_;
};

std::unique_ptr<Session> OpenExec(Session::Setting setting, const v1::SessionRequest::Exec& exec);
std::unique_ptr<Session> OpenPort(Session::Setting setting, uint32_t port);
std::unique_ptr<Session> OpenAttach(Session::Setting setting, const v1::Terminal& size);

}  // namespace berth::backends::kubernetes
