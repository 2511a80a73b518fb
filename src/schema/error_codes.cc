#include "schema/error_codes.h"

#include <array>

#include "base/text.h"

namespace berth::schema {
namespace {

constexpr std::array<std::pair<ErrorCode, const char*>, 9> kNames = {{
    {ErrorCode::kInvalid, "invalid"},
    {ErrorCode::kRefused, "refused"},
    {ErrorCode::kNotFound, "not_found"},
    {ErrorCode::kConflict, "conflict"},
    {ErrorCode::kUnauthenticated, "unauthenticated"},
    {ErrorCode::kDenied, "denied"},
    {ErrorCode::kUnavailable, "unavailable"},
    {ErrorCode::kExhausted, "exhausted"},
    {ErrorCode::kInternal, "internal"},
}};

}  // namespace

v1::Error ToMessage(const Error& error) {
  v1::Error message;
  for (const auto& [code, name] : kNames) {
    if (code == error.code) message.set_code(name);
  }
  message.set_message(EscapeRawBytes(error.message));
  message.set_field(EscapeRawBytes(error.field));
  message.set_retry_after_seconds(error.retry_after_seconds);
  return message;
}

Error FromMessage(const v1::Error& message) {
  Error error{ErrorCode::kInternal, message.message(), message.field(),
              message.retry_after_seconds()};
  for (const auto& [code, name] : kNames) {
    if (name == message.code()) error.code = code;
  }
  return error;
}

}  // namespace berth::schema
