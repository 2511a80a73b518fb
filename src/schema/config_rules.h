#pragma once

// What makes a config valid.

#include <string>
#include <string_view>

#include "base/result.h"
#include "berth/v1/config.pb.h"

namespace berth::schema {

inline constexpr std::string_view kDefaultQueue = "default";

// After this, every amount, duration and choice in `config` parses, names are unique, and the
// queues form a tree. The error names the field.
Result<> CheckConfig(const v1::Config& config);

// Reads and checks a config file. The message of an error starts with the file, line and field.
Result<v1::Config> ReadConfigFile(const std::string& path);

}  // namespace berth::schema
