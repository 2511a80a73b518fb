#pragma once

// The audit trail. An entry goes into the same commit as the change that it describes.

#include <string>
#include <string_view>

#include "berth/v1/access.pb.h"
#include "control/job_record.h"
#include "control/journal.h"
#include "control/rules.h"

namespace berth::control {

inline constexpr const char* kOutcomeOk = "ok";

// What a request was about. Its text must hold no secret.
struct Deed {
  static Deed On(const JobRecord& job, std::string method, std::string detail = "");
  // People know a task by its array's number, and so search for that.
  void PutUnderArray(const v1::Task& task);

  std::string method;
  std::string detail;
  std::string queue;
  JobId job = 0;
  // Of a batch.
  JobId last_job = 0;
};

// Says that it succeeded.
v1::AuditEntry ToAuditEntry(const Principal& caller, const Deed& deed, Time now);
void Audit(Journal& journal, const v1::AuditEntry& entry);
inline void Audit(Journal& journal, const Principal& caller, const Deed& deed, Time now) {
  Audit(journal, ToAuditEntry(caller, deed, now));
}

// Gives the entries of the queues that the caller operates, or all to an operator of the server.
void ReadAudit(Store& store, const Rules& rules, const Principal& caller,
               const v1::ListAuditRequest& request, Time now,
               const Callback<v1::ListAuditResponse>& done);

}  // namespace berth::control
