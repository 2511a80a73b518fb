#pragma once

// Which webhooks hear of a job's end.

#include <string>
#include <vector>

#include "control/job_record.h"
#include "control/rules.h"

namespace berth::control {

struct Recipient {
  // One of the rules'.
  const v1::WebhookConfig* webhook = nullptr;
  // Set if the job gave it.
  std::string url;

  bool operator==(const Recipient&) const = default;
};

// Whether the config allows all that the job asks for in `notify` and `notifyOn`.
Result<> CheckNotify(const Rules& rules, const v1::JobSpec& spec);

// For a job that has ended; each comes once. What the job asked for and the config no longer allows
// is left out, and logged.
std::vector<Recipient> RecipientsOf(const Rules& rules, const JobRecord& job);

}  // namespace berth::control
