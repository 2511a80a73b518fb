#include "api/methods.h"

#include <utility>

#include "api/pump.h"
#include "api/sessions.h"
#include "base/check.h"
#include "base/log.h"
#include "control/roles.h"
#include "control/rules.h"
#include "schema/timestamps.h"

namespace berth::api {
namespace {

using control::Principal;
using control::Role;
using control::Service;
using control::StreamPtr;

// How long a stream that waits for news may take to fail before it is reported as accepted.
constexpr Duration kOpeningDelay = std::chrono::milliseconds(250);

const google::protobuf::ServiceDescriptor& Schema() {
  return *v1::Error::descriptor()->file()->FindServiceByName("Berth");
}

template <typename Request, typename Response, typename Run>
Method Entry(const char* name, Role role, bool lasts, Run run) {
  const auto* descriptor = Schema().FindMethodByName(name);
  BERTH_CHECK(descriptor != nullptr && descriptor->input_type() == Request::descriptor() &&
              descriptor->output_type() == Response::descriptor());
  return {descriptor, role, lasts,
          [run](const Principal& caller, const Message& request, const CallPtr& call) {
            run(caller, static_cast<const Request&>(request), call);
          }};
}

template <typename Target, typename Request, typename Response>
Method Unary(const char* name, Role role, Target& target,
             void (Target::*handler)(const Principal&, const Request&, const Callback<Response>&)) {
  return Entry<Request, Response>(
      name, role, false,
      [&target, handler](const Principal& caller, const Request& request, const CallPtr& call) {
        (target.*handler)(caller, request, WhileOpen<Response>(call, std::mem_fn(&Call::Answer)));
      });
}

bool WaitsForNews(const v1::ReadLogsRequest& request) { return request.follow(); }
bool WaitsForNews(const v1::WatchEventsRequest&) { return true; }

template <typename Request, typename Item>
Method Streamed(const char* name, Role role, Loop& loop, Service& service,
                StreamPtr<Item> (Service::*open)(const Principal&, const Request&)) {
  return Entry<Request, Item>(
      name, role, true,
      [&loop, &service, open](const Principal& caller, const Request& request,
                              const CallPtr& call) {
        const StreamPtr<Item> stream = (service.*open)(caller, request);
        call->Keep(stream);
        if (WaitsForNews(request)) {
          call->Keep(loop.After(kOpeningDelay, [waiting = call.get()] { waiting->Open(); }));
        }
        Pump(*stream, call);
      });
}

Method WaitJob(Role role, Service& service) {
  return Entry<v1::WaitJobRequest, v1::Job>(
      "WaitJob", role, true,
      [&service](const Principal& caller, const v1::WaitJobRequest& request, const CallPtr& call) {
        const StreamPtr<v1::Job> stream = service.WaitJob(caller, request);
        call->Keep(stream);
        stream->Next(WhileOpen<std::vector<v1::Job>>(
            call, [](const CallPtr& open, const std::vector<v1::Job>& jobs) {
              open->Answer(jobs.at(0));
            }));
      });
}

Method OpenSession(Role role, Service& service) {
  return Entry<v1::SessionInput, v1::SessionOutput>(
      "OpenSession", role, true,
      [&service](const Principal& caller, const auto&, const CallPtr& call) {
        RelaySession(service, caller, call);
      });
}

v1::Server Describe(const Host& host, const Service& service, const Principal& caller) {
  v1::Server server = host.Describe();
  server.set_upload_limit(service.UploadLimit());
  server.set_user(caller.name);
  server.set_role(RoleName(caller.role));
  if (caller.expiry) *server.mutable_expire_time() = schema::ToTimestamp(*caller.expiry);
  const auto add_role_in = [&](const std::string& queue) {
    for (const Role role : {Role::kViewer, Role::kUser, Role::kOperator}) {
      if (caller.HasIn(queue, role)) (*server.mutable_queue_roles())[queue] = RoleName(role);
    }
  };
  if (caller.scope) {
    for (const auto& [queue, rules] : service.rules().queues) add_role_in(queue);
    // Also those that have left the config, since an empty map stands for the whole server.
    for (const auto& [queue, role] : caller.scope->queues) add_role_in(queue);
  }
  if (!caller.HasOnServer(Role::kOperator)) server.clear_webhook_problems();
  // These may name the queues and jobs of anyone.
  if (!caller.SeesAll()) {
    server.clear_config_problem();
    server.clear_bridge_problems();
    server.clear_database();
  }
  return server;
}

Method GetServer(Role role, Host& host, const Service& service) {
  return Entry<v1::GetServerRequest, v1::Server>(
      "GetServer", role, false,
      [&host, &service](const Principal& caller, const auto&, const CallPtr& call) {
        call->Answer(Describe(host, service, caller));
      });
}

Method GetMetrics(Role role, Host& host) {
  return Entry<v1::GetMetricsRequest, v1::Metrics>(
      "GetMetrics", role, false, [&host](const Principal&, const auto&, const CallPtr& call) {
        v1::Metrics metrics;
        metrics.set_text(host.Metrics());
        call->Answer(metrics);
      });
}

Method StopServer(Role role, Host& host, const Service& service) {
  return Entry<v1::StopServerRequest, v1::Server>(
      "StopServer", role, false,
      [&host, &service](const Principal& caller, const auto&, const CallPtr& call) {
        LogInfo("{} asked the server to stop", caller.name);
        call->Answer(Describe(host, service, caller));
        host.Stop();
      });
}

// For a method that keeps to the caller's queues, or tells of nobody's jobs.
Method InQueues(Method method) {
  method.reach = Reach::kSomeQueue;
  return method;
}

Method Audit(Audited audited, Method method) {
  method.audited = audited;
  return method;
}

// For a method that puts its own successes in the audit trail.
Method Changes(Method method) { return Audit(Audited::kFailures, std::move(method)); }

}  // namespace

std::vector<Method> MakeMethods(Loop& loop, Service& service, Tokens& tokens, Agents& agents,
                                Host& host) {
  std::vector<Method> methods = {
      InQueues(Unary("ListJobs", Role::kViewer, service, &Service::ListJobs)),
      InQueues(Unary("GetJob", Role::kViewer, service, &Service::GetJob)),
      InQueues(Unary("ExplainJob", Role::kViewer, service, &Service::ExplainJob)),
      InQueues(WaitJob(Role::kViewer, service)),
      InQueues(Streamed("WatchEvents", Role::kViewer, loop, service, &Service::WatchEvents)),
      InQueues(Unary("ListNodes", Role::kViewer, service, &Service::ListNodes)),
      InQueues(Unary("ListBookings", Role::kViewer, service, &Service::ListBookings)),
      InQueues(Unary("ListAgents", Role::kViewer, agents, &Agents::List)),
      InQueues(Unary("ListPools", Role::kViewer, service, &Service::ListPools)),
      InQueues(Unary("ListQueues", Role::kViewer, service, &Service::ListQueues)),
      InQueues(Unary("GetUsage", Role::kViewer, service, &Service::GetUsage)),
      InQueues(GetServer(Role::kViewer, host, service)),
      GetMetrics(Role::kViewer, host),

      InQueues(Changes(Unary("SubmitJob", Role::kUser, service, &Service::SubmitJob))),
      InQueues(Changes(Unary("SubmitJobs", Role::kUser, service, &Service::SubmitJobs))),
      InQueues(Changes(Unary("CancelJob", Role::kUser, service, &Service::CancelJob))),
      InQueues(Changes(Unary("RequeueJob", Role::kUser, service, &Service::RequeueJob))),
      InQueues(Changes(Unary("HoldJob", Role::kUser, service, &Service::HoldJob))),
      InQueues(Changes(Unary("ReleaseJob", Role::kUser, service, &Service::ReleaseJob))),
      InQueues(Changes(Unary("UpdateJob", Role::kUser, service, &Service::UpdateJob))),
      InQueues(Streamed("ReadLogs", Role::kUser, loop, service, &Service::ReadLogs)),
      InQueues(Changes(Unary("PutUpload", Role::kUser, service, &Service::PutUpload))),
      InQueues(Changes(OpenSession(Role::kUser, service))),

      Changes(Unary("DrainNode", Role::kOperator, service, &Service::DrainNode)),
      Changes(Unary("ResumeNode", Role::kOperator, service, &Service::ResumeNode)),
      Changes(Unary("RemoveAgent", Role::kOperator, agents, &Agents::Remove)),
      Changes(Unary("CreateToken", Role::kOperator, tokens, &Tokens::Create)),
      Unary("ListTokens", Role::kOperator, tokens, &Tokens::List),
      Changes(Unary("RevokeToken", Role::kOperator, tokens, &Tokens::Revoke)),
      InQueues(Unary("ListAudit", Role::kOperator, service, &Service::ListAudit)),
      Audit(Audited::kAll, StopServer(Role::kOperator, host, service)),
  };
  BERTH_CHECK(std::ssize(methods) == Schema().method_count());
  return methods;
}

}  // namespace berth::api
