#pragma once

// The one table of methods behind every transport.

#include <google/protobuf/descriptor.h>

#include <functional>
#include <vector>

#include "api/agents.h"
#include "api/call.h"
#include "api/tokens.h"
#include "control/service.h"

namespace berth::api {

// Where the caller must have a method's role.
enum class Reach {
  kServer,
  kSomeQueue,  // the method itself keeps to the caller's queues
};

// Which calls the dispatcher puts in the audit trail.
enum class Audited {
  kDenials,   // it only reads
  kFailures,  // it records its successes itself, together with the change
  kAll,
};

struct Method {
  const google::protobuf::MethodDescriptor* descriptor = nullptr;
  control::Role least_role = control::Role::kOperator;
  // Whether a call may stay open for as long as its client likes.
  bool lasts = false;
  // `request` has the method's input type. If that is a stream it is empty, and `call` has them
  // all.
  std::function<void(const control::Principal& caller, const Message& request, const CallPtr& call)>
      run;
  // Over gRPC, a field that this version does not know reaches `run` rather than being refused.
  bool keeps_unknown_fields = false;
  Reach reach = Reach::kServer;
  Audited audited = Audited::kDenials;
};

// The program that the API runs in.
class Host {
 public:
  virtual ~Host() = default;

  // All but the caller's user and role.
  virtual v1::Server Describe() const = 0;
  // In Prometheus' text format.
  virtual std::string Metrics() { return {}; }
  // Begins to stop. Replies that are ready by the next commit are still sent.
  virtual void Stop() = 0;
};

// Has an entry for every method of api.proto.
std::vector<Method> MakeMethods(Loop& loop, control::Service& service, Tokens& tokens,
                                Agents& agents, Host& host);

}  // namespace berth::api
