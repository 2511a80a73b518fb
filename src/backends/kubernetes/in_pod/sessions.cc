#include "backends/kubernetes/in_pod/sessions.h"

#include <utility>

#include "base/text.h"

namespace berth::backends::kubernetes {
namespace {

Result<> Check(const v1::SessionRequest& request, const Doorway& doorway) {
  if (request.has_attach()) {
    if (doorway.takes_attach) return {};
    return Invalid("only the first replica of a job with stdin or tty can be attached to");
  }
  if (doorway.end) return Invalid("the replica has ended");
  if (!doorway.started) return Invalid("the replica has not started yet");
  if (request.has_exec()) {
    for (const std::string& word : request.exec().command()) {
      if (IsUtf8(RestoreRawBytes(word))) continue;
      return Invalid("Kubernetes cannot pass on \"{}\", which is not UTF-8",
                     Printable(RestoreRawBytes(word)));
    }
    return {};
  }
  if (doorway.host_network) {
    return Invalid(
        "its pod uses the node's network, where not every listener is the job's; "
        "connect to its address instead");
  }
  return {};
}

}  // namespace

Sessions::Sessions(kube::Client& client, kube::Credentials& credentials,
                   control::Backend::EventSink emit, FindDoorway find)
    : client_(client), credentials_(credentials), emit_(std::move(emit)), find_(std::move(find)) {}

void Sessions::Execute(const internal::SessionCommand& command) {
  if (command.has_open()) {
    const Result<> opened = Open(command.id(), command.open());
    if (opened) return;
    internal::Event event;
    event.mutable_session()->set_id(command.id());
    event.mutable_session()->set_failure(opened.error().message);
    return emit_(event);
  }
  const auto found = sessions_.find(command.id());
  if (found == sessions_.end()) return;
  Session& session = *found->second;
  if (command.has_input()) {
    session.OnInput(command.input());
  } else if (command.has_taken()) {
    session.OnTaken(command.taken());
  } else if (command.has_close()) {
    session.Close();
  }
}

Result<> Sessions::Open(uint64_t id, const internal::SessionCommand::Open& open) {
  const v1::SessionRequest& request = open.request();
  BERTH_ASSIGN(std::shared_ptr<Doorway> doorway, find_(open));
  BERTH_TRY(Check(request, *doorway));
  Session::Setting setting{.id = id,
                           .client = client_,
                           .credentials = credentials_,
                           .doorway = std::move(doorway),
                           .emit = emit_,
                           .on_over = [this, id] { Retire(id); }};
  if (request.has_attach()) {
    sessions_[id] = OpenAttach(std::move(setting), request.attach().terminal());
  } else if (request.has_exec()) {
    sessions_[id] = OpenExec(std::move(setting), request.exec());
  } else {
    sessions_[id] = OpenPort(std::move(setting), request.port());
  }
  return {};
}

void Sessions::Retire(uint64_t id) {
  const auto session = sessions_.extract(id);
  if (!session) return;
  retired_.push_back(std::move(session.mapped()));
  if (clearing_) return;
  clearing_ = client_.loop().After(Duration::zero(), [this] {
    clearing_.reset();
    retired_.clear();
  });
}

}  // namespace berth::backends::kubernetes
