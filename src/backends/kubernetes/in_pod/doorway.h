#pragma once

#include <optional>
#include <string>

#include "base/listeners.h"
#include "berth/internal/backend.pb.h"
#include "kube/remote_command.h"

namespace berth::backends::kubernetes {

// What a replica and the sessions into it know of each other. Either may outlive the other.
struct Doorway {
  // Tells the watchers, which must not act from inside this call.
  void Notify() const { watchers.Notify(); }

  // The replica writes these.
  kube::ContainerName where;
  bool takes_attach = false;
  bool has_terminal = false;
  bool started = false;
  bool host_network = false;
  std::optional<internal::Ended> end;
  // How far its output has been read.
  std::string cursor;
  // Null once it is gone.
  Task on_detached;

  // Sessions write these.
  bool was_attached = false;
  int attached = 0;
  Listeners watchers;
};

}  // namespace berth::backends::kubernetes
