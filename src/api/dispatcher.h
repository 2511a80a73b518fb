#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/authenticator.h"
#include "api/methods.h"

namespace berth::api {

class Auditor;
class Throttle;

// The way into the method table for every transport: who calls, whether they may, and then the
// call.
class Dispatcher {
 public:
  // Fills the method's request from the form in which it came.
  using Decoder = std::function<Result<>(Message& request)>;
  // `method` is empty for a request that names none.
  using CallListener =
      std::function<void(std::string_view method, std::optional<ErrorCode> failure)>;

  Dispatcher(std::vector<Method> methods, Gatekeeper& gatekeeper);

  // Serves a method of another service than the API's, over gRPC alone. It stays for good, so one
  // that can be turned off refuses calls by itself.
  void Add(Method method);

  // From now on callers are held to their limits, and their calls audited.
  void Govern(Throttle& throttle, Auditor& auditor) {
    throttle_ = &throttle;
    auditor_ = &auditor;
  }
  // `listener` hears of each call that is answered, ends or fails.
  void OnCallEnded(CallListener listener) { on_call_ended_ = std::move(listener); }

  bool has_grpc() const { return has_grpc_; }
  void NoteGrpc() { has_grpc_ = true; }

  // The method at a path such as "/berth.v1.Berth/GetJob".
  Result<const Method*> Find(std::string_view path) const;
  const Method& Find(const google::protobuf::MethodDescriptor& descriptor) const;

  // A stranger's call fails whatever its request, which a transport therefore need not read.
  bool IsStranger(const Credentials& credentials) const {
    return gatekeeper_.IsStranger(credentials);
  }

  // `decode` runs only for a caller who may use `method`, and only while `call` lives.
  void Dispatch(const Method& method, const Credentials& credentials, Decoder decode,
                const CallPtr& call);
  // Fails `call` with `error`, unless its caller is unknown: strangers learn nothing but that.
  void Refuse(const Error& error, const Credentials& credentials, const CallPtr& call);

 private:
  // A call, and what is known of it so far. The call keeps it alive.
  struct Visit;
  using VisitPtr = std::shared_ptr<Visit>;

  Result<> Run(const VisitPtr& visit, const Decoder& decode, const CallPtr& call);
  // Ends the call once its caller is no longer who they were, or has other roles.
  void Watch(const VisitPtr& visit);
  void Conclude(const Visit& visit, const Error* error) const;
  void Count(std::string_view method, const Error* error) const;

  std::map<std::string, Method, std::less<>> by_path_;
  Gatekeeper& gatekeeper_;
  Throttle* throttle_ = nullptr;
  Auditor* auditor_ = nullptr;
  CallListener on_call_ended_;
  bool has_grpc_ = false;
};

}  // namespace berth::api
