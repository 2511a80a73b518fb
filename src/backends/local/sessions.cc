#include "backends/local/sessions.h"

#include <algorithm>

#include "base/text.h"
#include "shim/protocol.h"

namespace berth::backends::local {
namespace {

using Kind = shim::Message::Kind;
using Ready = net::EventLoop::Ready;

shim::SessionRequest Describe(const v1::Terminal& terminal) {
  return {.terminal_type = terminal.type(), .rows = terminal.rows(), .columns = terminal.columns()};
}

shim::SessionRequest Describe(const v1::SessionRequest& wanted) {
  if (wanted.has_port()) return {.kind = shim::SessionRequest::kPort, .port = wanted.port()};
  if (wanted.has_attach()) {
    shim::SessionRequest request = Describe(wanted.attach().terminal());
    request.kind = shim::SessionRequest::kAttach;
    return request;
  }
  shim::SessionRequest request = Describe(wanted.exec().terminal());
  for (const std::string& word : wanted.exec().command()) {
    request.command.push_back(RestoreRawBytes(word));
  }
  request.input = wanted.exec().stdin();
  request.terminal = wanted.exec().has_terminal();
  return request;
}

void Translate(shim::Message message, internal::SessionEvent& event) {
  switch (message.kind) {
    case Kind::kOpened: return event.mutable_output()->set_opened(true);
    case Kind::kOut: return event.mutable_output()->set_out(std::move(message.data));
    case Kind::kErr: return event.mutable_output()->set_err(std::move(message.data));
    case Kind::kExit:
      return event.mutable_output()->set_exit_code(static_cast<unsigned char>(message.data[0]));
    default: return event.set_failure(Printable(message.data));
  }
}

}  // namespace

Sessions::Session* Sessions::Find(uint64_t id) {
  const auto found = sessions_.find(id);
  return found == sessions_.end() ? nullptr : &found->second;
}

void Sessions::Open(uint64_t id, const v1::SessionRequest& request) {
  const std::string encoded = shim::Encode(Describe(request));
  Session& session = sessions_[id];
  if (encoded.size() > shim::kMaxMessageSize) {
    return Fail(id, "the command is longer than 64 KiB; give it a script as input");
  }
  session.channel.Send(Kind::kOpen, encoded);
}

void Sessions::Connect(uint64_t id, const ReplicaFiles& files) {
  connector_.Run([this, &loop = loop_, alive = std::weak_ptr<bool>(alive_), id, files] {
    auto socket = std::make_shared<Result<Fd>>(files.OpenSession());
    loop.Post([this, alive, id, socket] {
      if (!alive.expired()) OnConnected(id, std::move(*socket));
    });
  });
}

void Sessions::OnConnected(uint64_t id, Result<Fd> socket) {
  Session* session = Find(id);
  if (session == nullptr || session->failing) return;
  if (!socket) return Fail(id, socket.error().message);
  session->channel.Connect(shim::Descriptor(socket->Release()));
  Watch(id, *session);
}

void Sessions::Obey(const internal::SessionCommand& command) {
  if (command.has_close()) sessions_.erase(command.id());
  Session* session = Find(command.id());
  if (session == nullptr) return;
  const v1::SessionInput& input = command.input();
  if (input.has_data()) session->channel.Send(Kind::kInput, input.data());
  if (input.has_end()) session->channel.Send(Kind::kEndOfInput);
  if (input.has_resize()) {
    session->channel.Send(Kind::kResize, shim::Encode(Describe(input.resize())));
  }
  session->untaken_bytes -= std::min(session->untaken_bytes, command.taken());
  Watch(command.id(), *session);
}

void Sessions::Watch(uint64_t id, Session& session) {
  const int fd = session.channel.fd();
  if (fd < 0) return;
  if (session.untaken_bytes >= control::kSessionWindow) {
    session.readable.reset();
  } else if (!session.readable) {
    session.readable = loop_.Watch(fd, Ready::kToRead, [this, id] { Read(id); });
  }
  if (session.channel.flushed()) {
    session.writable.reset();
  } else if (!session.writable) {
    session.writable = loop_.Watch(fd, Ready::kToWrite, [this, id] { Write(id); });
  }
}

void Sessions::Write(uint64_t id) {
  Session& session = sessions_.at(id);
  const size_t taken = session.channel.Flush();
  Watch(id, session);
  if (taken == 0) return;
  internal::Event event;
  event.mutable_session()->set_id(id);
  event.mutable_session()->set_taken(taken);
  sink_(event);
}

void Sessions::Read(uint64_t id) {
  Session& session = sessions_.at(id);
  std::optional<shim::Message> message = session.channel.Receive();
  if (!message && !session.channel.drained()) return;
  internal::Event event;
  internal::SessionEvent& news = *event.mutable_session();
  news.set_id(id);
  if (message) {
    Translate(*std::move(message), news);
  } else {
    news.set_failure(session.opened ? "the replica ended before all output was passed on"
                                    : "the replica has ended");
  }
  if (news.has_failure() || news.output().has_exit_code()) {
    sessions_.erase(id);
  } else {
    session.opened = true;
    session.untaken_bytes += news.output().out().size() + news.output().err().size();
    Watch(id, session);
  }
  sink_(event);
}

void Sessions::Fail(uint64_t id, std::string message) {
  sessions_.at(id).failing = loop_.After({}, [this, id, message = std::move(message)] {
    sessions_.erase(id);
    internal::Event event;
    event.mutable_session()->set_id(id);
    event.mutable_session()->set_failure(message);
    sink_(event);
  });
}

}  // namespace berth::backends::local
