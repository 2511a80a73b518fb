#pragma once

#include <google/protobuf/message.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/loop.h"
#include "base/result.h"

namespace berth::api {

using Message = google::protobuf::Message;

// One use of a method, which a transport implements and owns. It drops the call when the client
// leaves, so all others hold it weakly. Once the call has ended, nothing more reaches the client.
class Call {
 public:
  virtual ~Call() = default;

  // Ends a call that has one reply.
  void Answer(const Message& reply);

  // Tells the client that its stream is accepted, unless it knows.
  void Open();
  // `sent` runs once the client can take more.
  void Send(std::span<const Message* const> messages, Task sent);
  void End();

  struct Input {
    std::string bytes;
    bool is_json = false;
  };
  // For a method that takes a stream, one at a time. `done` comes later, with the client's next
  // message, or with none if it has finished sending.
  void Receive(Callback<std::optional<Input>> done);

  // Ends a call of any kind, at any time.
  void Fail(const Error& error);
  // A call that has ended lives on until its client has taken the last of it.
  bool ended() const { return ended_; }

  // For a method that takes a stream: the part of it that says what the call is about.
  void SetSubject(std::unique_ptr<Message> subject) { subject_ = std::move(subject); }
  const Message* subject() const { return subject_.get(); }

  // `work` lives as long as the call.
  void Keep(Subscription work) { work_.push_back(std::move(work)); }
  // `listener` runs once, when the call is answered, ended or failed. The error is null unless it
  // failed.
  void WhenOver(std::function<void(const Error*)> listener) { when_over_ = std::move(listener); }

 protected:
  bool opened() const { return opened_; }

 private:
  virtual void ReadInput(Callback<std::optional<Input>> done) = 0;
  virtual void WriteAnswer(const Message& reply) = 0;
  virtual void WriteOpening() = 0;
  virtual void WriteMessages(std::span<const Message* const> messages, Task sent) = 0;
  virtual void WriteEnd() = 0;
  virtual void WriteFailure(const Error& error) = 0;

  // False if it had ended before.
  bool Conclude(const Error* error);

  std::function<void(const Error*)> when_over_;
  std::unique_ptr<Message> subject_;
  bool opened_ = false;
  bool ended_ = false;
  std::vector<Subscription> work_;
};

using CallPtr = std::shared_ptr<Call>;

// Fills `request` from protobuf's binary form. A field that this version does not know is refused.
Result<> ParseBinaryRequest(std::string_view bytes, Message& request);
// The same from protobuf's own JSON mapping, which also refuses two members of a oneof.
Result<> ParseJsonRequest(std::string_view json, Message& request);

}  // namespace berth::api
