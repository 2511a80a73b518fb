#pragma once

// What makes the config's webhooks valid, and which URLs they let a job name.

#include <string_view>

#include "base/result.h"
#include "berth/v1/config.pb.h"

namespace berth::schema {

// Reads none of the files that they name.
Result<> CheckWebhooks(const v1::Config& config);
// A refusal never quotes `url`, which may be a secret.
Result<> CheckWebhookUrl(std::string_view url);
Result<> CheckEndStates(const google::protobuf::RepeatedPtrField<std::string>& states);

// Whether `url` begins with the webhook's `urlPrefix`, and no receiver would read its rest as a way
// out of that.
bool AllowsUrl(const v1::WebhookConfig& webhook, std::string_view url);

}  // namespace berth::schema
