#pragma once

// Messages to and from the JSON of the REST API and of `-o json`.

#include <google/protobuf/message.h>

#include <string>
#include <string_view>

#include "base/result.h"

namespace berth::schema {

// Protobuf's JSON mapping. Fields without presence are printed even where they are zero or empty.
std::string ToJson(const google::protobuf::Message& message, bool indented = false);

// Fills `message` as a job file would: a scalar takes its field's type, shorthands apply, and an
// unknown field is refused with a suggestion. The error names the field.
Result<> FillFromJson(std::string_view json, google::protobuf::Message& message);
// The same for a request's body, which may hold only so many values.
Result<> FillFromBodyJson(std::string_view json, google::protobuf::Message& message);

// Sets the field `name` (in either spelling: pageSize or page_size) from text, as for a query
// parameter or a flag. A list is appended to. A dot reaches into a message or a map, as in
// topology.required and env.SEED.
Result<> FillField(std::string_view name, std::string_view text,
                   google::protobuf::Message& message);

}  // namespace berth::schema
