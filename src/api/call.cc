#include "api/call.h"

#include <google/protobuf/util/json_util.h>

#include <utility>

#include "api/request_size.h"
#include "base/text.h"
#include "base/version.h"

namespace berth::api {

void Call::Answer(const Message& reply) {
  if (Conclude(nullptr)) WriteAnswer(reply);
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
  if (Conclude(nullptr)) WriteEnd();
}

void Call::Receive(Callback<std::optional<Input>> done) {
  Open();
  if (!ended_) ReadInput(std::move(done));
}

void Call::Fail(const Error& error) {
  if (Conclude(&error)) WriteFailure(error);
}

bool Call::Conclude(const Error* error) {
  if (std::exchange(ended_, true)) return false;
  if (when_over_) when_over_(error);
  return true;
}

Result<> ParseBinaryRequest(std::string_view bytes, Message& request) {
  BERTH_TRY(CheckValueCount(bytes, *request.GetDescriptor()));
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

Result<> ParseJsonRequest(std::string_view json, Message& request) {
  constexpr size_t kLongestCause = 200;
  const auto status = google::protobuf::util::JsonStringToMessage(std::string(json), &request);
  if (status.ok()) return {};
  const std::string cause(status.message());
  return Invalid("this is not the JSON of a {}: {}", request.GetDescriptor()->name(),
                 Printable(cause.substr(0, std::min(cause.find('\n'), kLongestCause))));
}

}  // namespace berth::api
