#include "api/dispatcher.h"

#include <utility>

#include "api/roles.h"
#include "base/text.h"
#include "base/version.h"

namespace berth::api {
namespace {

std::string PathOf(const google::protobuf::MethodDescriptor& method) {
  return fmt::format("/{}/{}", method.service()->full_name(), method.name());
}

}  // namespace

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
  call->WhenOver([this, &method](const Error* error) { Count(method.descriptor->name(), error); });
  gatekeeper_.Identify(credentials,
                       [this, &method, credentials, decode = std::move(decode),
                        weak = std::weak_ptr(call)](const Result<control::Principal>& caller) {
                         const CallPtr open = weak.lock();
                         if (!open) return;
                         if (!caller) return open->Fail(caller.error());
                         const Result<> begun = Run(method, credentials, *caller, decode, open);
                         if (!begun) open->Fail(begun.error());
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

Result<> Dispatcher::Run(const Method& method, const Credentials& credentials,
                         const control::Principal& caller, const Decoder& decode,
                         const CallPtr& call) {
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
    return Fail(ErrorCode::kDenied, "{} needs the role {}, and {} has the role {}: ask an operator",
                method.descriptor->name(), RoleName(method.least_role), caller.name,
                RoleName(caller.role));
  }
  auto* factory = google::protobuf::MessageFactory::generated_factory();
  const std::unique_ptr<Message> request(
      factory->GetPrototype(method.descriptor->input_type())->New());
  BERTH_TRY(decode(*request));
  if (method.lasts) {
    call->Keep(gatekeeper_.WhenWithdrawn(credentials, [lasting = call.get()] {
      lasting->Fail({ErrorCode::kUnauthenticated, "the token was revoked"});
    }));
  }
  method.run(caller, *request, call);
  return {};
}

}  // namespace berth::api
