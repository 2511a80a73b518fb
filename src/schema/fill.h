#pragma once

// Gives untyped input the types of a message's fields. Files, REST bodies and flags all come
// through here, so that they accept and refuse the same things.

#include <google/protobuf/message.h>

#include "base/result.h"
#include "schema/value.h"

namespace berth::schema {

// The error names the field.
Result<> FillMessage(const Value& value, google::protobuf::Message& message);

}  // namespace berth::schema
