#include "api/dispatcher.h"

#include <utility>

#include "api/auditor.h"
#include "api/throttle.h"
#include "base/text.h"
#include "base/version.h"
#include "control/roles.h"

namespace berth::api {
namespace {

std::string PathOf(const google::protobuf::MethodDescriptor& method) {
  return fmt::format("/{}/{}", method.service()->full_name(), method.name());
}

Result<> CheckRole(const Method& method, const control::Principal& caller) {
  const bool is_for_agents = method.least_role == control::Role::kAgent;
  if (is_for_agents && caller.role != control::Role::kAgent) {
    return Fail(ErrorCode::kDenied,
                "this is a token of {}, and an agent needs a join token: `berth token create "
                "--pool POOL` makes one",
                caller.name);
  }
  if (!is_for_agents && caller.role == control::Role::kAgent) {
    return Fail(ErrorCode::kDenied,
                "this token is only for `berth agent`: ask an operator for one of your own");
  }
  if (caller.role < method.least_role) {
    return Fail(ErrorCode::kDenied,
                "this needs the role {}, and {} has the role {}: ask an operator",
                RoleName(method.least_role), caller.name, RoleName(caller.role));
  }
  if (method.reach == Reach::kServer && !caller.HasOnServer(method.least_role)) {
    return Fail(
        ErrorCode::kDenied,
        "this needs the role {} on the whole server, and {} has it only in some queues: ask "
        "an operator of the server",
        RoleName(method.least_role), caller.name);
  }
  return {};
}

bool HaveSameRoles(const control::Principal& one, const control::Principal& other) {
  return one.role == other.role &&
         (one.scope && other.scope ? *one.scope == *other.scope : one.scope == other.scope);
}

bool IsAudited(Audited audited, const Error* error) {
  if (error == nullptr) return audited == Audited::kAll;
  return audited != Audited::kDenials || error->code == ErrorCode::kUnauthenticated ||
         error->code == ErrorCode::kDenied || error->code == ErrorCode::kExhausted;
}

}  // namespace

struct Dispatcher::Visit {
  const Method& method;
  Credentials credentials;
  std::weak_ptr<Call> call;
  control::Principal caller;
  std::unique_ptr<Message> request;
  Subscription watch;
};

Dispatcher::Dispatcher(std::vector<Method> methods, Gatekeeper& gatekeeper)
    : gatekeeper_(gatekeeper) {
  for (Method& method : methods) Add(std::move(method));
}

void Dispatcher::Add(Method method) {
  const std::string path = PathOf(*method.descriptor);
  by_path_.emplace(path, std::move(method));
}

Result<const Method*> Dispatcher::Find(std::string_view path) const {
  const auto found = by_path_.find(path);
  if (found == by_path_.end()) {
    return Fail(ErrorCode::kNotFound, "this server, version {}, has no method {}", kVersion,
                Printable(path));
  }
  return &found->second;
}

const Method& Dispatcher::Find(const google::protobuf::MethodDescriptor& descriptor) const {
  return by_path_.at(PathOf(descriptor));
}

void Dispatcher::Dispatch(const Method& method, const Credentials& credentials, Decoder decode,
                          const CallPtr& call) {
  const auto visit =
      std::make_shared<Visit>(Visit{method, credentials, call, Stranger(credentials)});
  call->WhenOver([this, visit](const Error* error) { Conclude(*visit, error); });
  gatekeeper_.Identify(
      credentials, [this, visit, decode = std::move(decode)](Result<control::Principal> caller) {
        const CallPtr open = visit->call.lock();
        if (!open) return;
        if (!caller) return open->Fail(caller.error());
        visit->caller = *std::move(caller);
        if (const Result<> begun = Run(visit, decode, open); !begun) open->Fail(begun.error());
      });
}

void Dispatcher::Refuse(const Error& error, const Credentials& credentials, const CallPtr& call) {
  call->WhenOver([this](const Error* failure) { Count("", failure); });
  gatekeeper_.Identify(
      credentials, [error, weak = std::weak_ptr(call)](const Result<control::Principal>& caller) {
        if (const CallPtr open = weak.lock()) open->Fail(caller ? error : caller.error());
      });
}

void Dispatcher::Count(std::string_view method, const Error* error) const {
  if (!on_call_ended_) return;
  on_call_ended_(method, error == nullptr ? std::nullopt : std::optional(error->code));
}

Result<> Dispatcher::Run(const VisitPtr& visit, const Decoder& decode, const CallPtr& call) {
  const Method& method = visit->method;
  const control::Principal& caller = visit->caller;
  // Agents share one name, and a whole pool of them connects at once after a restart.
  const bool is_limited = throttle_ != nullptr && method.least_role != control::Role::kAgent;
  if (is_limited) BERTH_TRY(throttle_->Admit(caller.name));
  BERTH_TRY(CheckRole(method, caller));
  auto* factory = google::protobuf::MessageFactory::generated_factory();
  visit->request.reset(factory->GetPrototype(method.descriptor->input_type())->New());
  BERTH_TRY(decode(*visit->request));
  if (method.lasts && is_limited) {
    BERTH_ASSIGN(Subscription counted, throttle_->OpenStream(caller.name));
    call->Keep(std::move(counted));
  }
  if (method.lasts) Watch(visit);
  method.run(caller, *visit->request, call);
  return {};
}

void Dispatcher::Watch(const VisitPtr& visit) {
  const auto compare = [this, weak = std::weak_ptr(visit)](const Result<control::Principal>& now) {
    const VisitPtr lasting = weak.lock();
    const CallPtr call = lasting ? lasting->call.lock() : nullptr;
    if (!call) return;
    if (!now) return call->Fail(now.error());
    if (HaveSameRoles(*now, lasting->caller)) return Watch(lasting);
    call->Fail({ErrorCode::kUnavailable, "your roles have changed: connect again"});
  };
  visit->watch =
      gatekeeper_.WhenWithdrawn(visit->credentials, [this, weak = std::weak_ptr(visit), compare] {
        if (const VisitPtr lasting = weak.lock())
          gatekeeper_.Identify(lasting->credentials, compare);
      });
}

void Dispatcher::Conclude(const Visit& visit, const Error* error) const {
  const Method& method = visit.method;
  Count(method.descriptor->name(), error);
  if (auditor_ == nullptr || !IsAudited(method.audited, error)) return;
  const CallPtr call = visit.call.lock();
  const Message* subject = call ? call->subject() : nullptr;
  auditor_->Record(visit.caller,
                   method.least_role == control::Role::kAgent ? "Join" : method.descriptor->name(),
                   subject != nullptr ? subject : visit.request.get(), error);
}

}  // namespace berth::api
