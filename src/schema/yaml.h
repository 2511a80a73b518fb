#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "schema/value.h"

namespace berth::schema {

// The documents that are not empty in the YAML or JSON file `name`, with aliases and merge keys
// expanded. The message of an error starts with the name and line.
Result<std::vector<Value>> ParseYaml(std::string_view name, std::string bytes);

}  // namespace berth::schema
