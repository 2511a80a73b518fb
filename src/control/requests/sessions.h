#pragma once

#include <memory>

#include "control/backend.h"
#include "control/jobs/job_table.h"
#include "control/principal.h"
#include "control/session.h"

namespace berth::control {

// Carries sessions between clients and the backend, at the pace of the slower.
class Sessions {
 public:
  Sessions(Loop& loop, Backend& backend);

  // `id` is that of the job or task which the request names. A session that cannot be opened fails
  // at its first Next.
  SessionPtr Open(const Principal& caller, JobTable& jobs, JobId id,
                  const v1::SessionRequest& request);
  void OnEvent(const internal::SessionEvent& event);

 private:
  class Relay;
  struct Hub;

  // Shared, since a session may outlive this.
  std::shared_ptr<Hub> hub_;
};

}  // namespace berth::control
