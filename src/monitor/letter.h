#pragma once

// A notice as an HTTP request, with the headers and the signature of Standard Webhooks.

#include "berth/internal/webhooks.pb.h"
#include "berth/v1/config.pb.h"
#include "net/http_client.h"

namespace berth::monitor {

// Reads the webhook's files each time, so that they can be replaced while the server runs.
Result<net::HttpRequest> WriteLetter(const v1::WebhookConfig& webhook,
                                     const internal::Notice& notice, Time now);

// Whether every file that the webhooks name can be used. The error names the field.
Result<> CheckWebhookFiles(const v1::Config& config);

}  // namespace berth::monitor
