#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "base/loop.h"
#include "berth/v1/api.pb.h"
#include "control/backend.h"
#include "control/journal.h"
#include "control/observer.h"
#include "control/principal.h"
#include "control/session.h"
#include "control/store.h"
#include "control/stream.h"

namespace berth::control {

class Controller;
struct Rules;

// Whose account runs a job's processes.
enum class Tenancy {
  kPrivate,     // only the server's own user may submit them
  kSingleUser,  // everyone's run as the server's user
  kShared,      // each runs as its owner, who is neither root nor the server's user
};

struct ServiceOptions {
  Tenancy tenancy = Tenancy::kPrivate;
  uint32_t server_uid = 0;
  // A simulation never restarts, and need not spend time on its store.
  bool keeps_records = true;
  // May be null. It outlives the service.
  Observer* observer = nullptr;
};

// Reads a config file, and checks all that does not depend on the jobs or the cluster.
Result<v1::Config> ReadConfig(const std::string& path);

// Everything that the API, a bridge or the simulator can ask about jobs and the cluster. api.proto
// describes each request. The caller has checked that the principal's role allows the method; what
// depends on whose job it is, is checked here.
//
// Used only on the loop, which must have stopped before this is destroyed. A callback may come
// before its method returns. Whatever it reports is durable.
class Service {
 public:
  // Recovers the unfinished jobs from `store`, whose Load gave `stored`, and connects `backend`.
  static Result<std::unique_ptr<Service>> Open(Loop& loop, Store& store, Backend& backend,
                                               const StoredState& stored, const v1::Config& config,
                                               const ServiceOptions& options);
  ~Service();

  // `config` has passed schema::CheckConfig. It is refused whole if it drops a queue or a pool that
  // unfinished jobs name.
  Result<> Configure(const v1::Config& config);
  // Why nothing can be scheduled now. Empty if all is well.
  std::string Problem() const;
  const Rules& rules() const;
  // In bytes.
  uint64_t UploadLimit() const;
  // For records of the caller's own, kept among the settings.
  Journal& journal();
  // For the sizer, which works beside the controller rather than through requests.
  Controller& controller();

  void SubmitJob(const Principal& caller, const v1::SubmitJobRequest& request,
                 const Callback<v1::SubmitJobResponse>& done);
  void SubmitJobs(const Principal& caller, const v1::SubmitJobsRequest& request,
                  const Callback<v1::SubmitJobsResponse>& done);
  void PutUpload(const Principal& caller, const v1::PutUploadRequest& request,
                 const Callback<v1::Upload>& done);

  void CancelJob(const Principal& caller, const v1::JobIndicesRequest& request,
                 const Callback<v1::Job>& done);
  void RequeueJob(const Principal& caller, const v1::JobIndicesRequest& request,
                  const Callback<v1::Job>& done);
  void HoldJob(const Principal& caller, const v1::JobRequest& request,
               const Callback<v1::Job>& done);
  void ReleaseJob(const Principal& caller, const v1::JobRequest& request,
                  const Callback<v1::Job>& done);
  void UpdateJob(const Principal& caller, const v1::UpdateJobRequest& request,
                 const Callback<v1::Job>& done);

  void GetJob(const Principal& caller, const v1::JobRequest& request,
              const Callback<v1::Job>& done);
  void ListJobs(const Principal& caller, const v1::ListJobsRequest& request,
                const Callback<v1::ListJobsResponse>& done);
  void ExplainJob(const Principal& caller, const v1::JobRequest& request,
                  const Callback<v1::Explanation>& done);
  void ListNodes(const Principal& caller, const v1::ListNodesRequest& request,
                 const Callback<v1::ListNodesResponse>& done);
  void DrainNode(const Principal& caller, const v1::DrainNodeRequest& request,
                 const Callback<v1::Node>& done);
  void ResumeNode(const Principal& caller, const v1::ResumeNodeRequest& request,
                  const Callback<v1::Node>& done);
  void ListBookings(const Principal& caller, const v1::ListBookingsRequest& request,
                    const Callback<v1::ListBookingsResponse>& done);
  void ListPools(const Principal& caller, const v1::ListPoolsRequest& request,
                 const Callback<v1::ListPoolsResponse>& done);
  void ListQueues(const Principal& caller, const v1::ListQueuesRequest& request,
                  const Callback<v1::ListQueuesResponse>& done);
  void GetUsage(const Principal& caller, const v1::GetUsageRequest& request,
                const Callback<v1::GetUsageResponse>& done);
  void ListAudit(const Principal& caller, const v1::ListAuditRequest& request,
                 const Callback<v1::ListAuditResponse>& done);

  // These last as long as the caller likes. A bad request fails at the first Next.
  // WaitJob gives one message. It is a stream so that a caller who leaves can drop it.
  StreamPtr<v1::Job> WaitJob(const Principal& caller, const v1::WaitJobRequest& request);
  StreamPtr<v1::LogChunk> ReadLogs(const Principal& caller, const v1::ReadLogsRequest& request);
  StreamPtr<v1::Event> WatchEvents(const Principal& caller, const v1::WatchEventsRequest& request);
  SessionPtr OpenSession(const Principal& caller, const v1::SessionRequest& request);

 private:
  struct Parts;
  explicit Service(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace berth::control
