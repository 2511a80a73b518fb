#include "api/call.h"

#include <utility>

#include "base/version.h"

namespace berth::api {

void Call::Answer(const Message& reply) {
  if (!std::exchange(ended_, true)) WriteAnswer(reply);
}

void Call::Open() {
  if (!ended_ && !std::exchange(opened_, true)) WriteOpening();
}

void Call::Send(std::span<const Message* const> messages, Task sent) {
  Open();
  if (!ended_) WriteMessages(messages, std::move(sent));
}

void Call::End() {
  Open();
  if (!std::exchange(ended_, true)) WriteEnd();
}

void Call::Fail(const Error& error) {
  if (!std::exchange(ended_, true)) WriteFailure(error);
}

Result<> ParseBinaryRequest(std::string_view bytes, Message& request) {
  if (!request.ParseFromArray(std::to_address(bytes.begin()), static_cast<int>(bytes.size()))) {
    return Invalid("the request is not a serialised {}", request.GetTypeName());
  }
  const size_t size = request.ByteSizeLong();
  request.DiscardUnknownFields();
  if (request.ByteSizeLong() != size) {
    return Invalid(
        "the request has a field that this server, version {}, does not know: upgrade "
        "and restart the server",
        kVersion);
  }
  return {};
}

}  // namespace berth::api
