#include "api/sessions.h"

#include <optional>
#include <utility>

#include "api/pump.h"

namespace berth::api {
namespace {

// Its call keeps it alive.
class Relay : public std::enable_shared_from_this<Relay> {
 public:
  Relay(control::Service& service, control::Principal caller, const CallPtr& call)
      : service_(service), caller_(std::move(caller)), call_(call) {}

  void Receive() {
    const CallPtr call = call_.lock();
    if (!call) return;
    call->Receive(WhileOpen<std::optional<Call::Input>>(
        call, [this](const CallPtr& open, const std::optional<Call::Input>& input) {
          if (const Result<> taken = Take(input, open); !taken) open->Fail(taken.error());
        }));
  }

 private:
  Result<> Take(const std::optional<Call::Input>& received, const CallPtr& call) {
    v1::SessionInput input;
    if (received) {
      BERTH_TRY(received->is_json ? ParseJsonRequest(received->bytes, input)
                                  : ParseBinaryRequest(received->bytes, input));
    }
    if (!session_) return Open(input, call);
    if (!received) {
      input.set_end(true);
      if (!input_ended_) session_->Write(input, [] {});
      return {};
    }
    if (input.has_open()) return Invalid("the session is open already: send `open` only once");
    if (input.kind_case() == v1::SessionInput::KIND_NOT_SET || (input.has_end() && !input.end())) {
      return Invalid("the message says nothing: send data, end or resize");
    }
    if (input_ended_ && !input.has_resize()) return Invalid("only `resize` may follow `end`");
    if (input.has_end()) input_ended_ = true;
    session_->Write(input, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->Receive();
    });
    return {};
  }

  Result<> Open(const v1::SessionInput& input, const CallPtr& call) {
    if (!input.has_open()) return Invalid("a session's first message is `open`");
    call->SetSubject(std::make_unique<v1::SessionRequest>(input.open()));
    session_ = service_.OpenSession(caller_, input.open());
    Pump<v1::SessionOutput>(*session_, call);
    Receive();
    return {};
  }

  control::Service& service_;
  control::Principal caller_;
  std::weak_ptr<Call> call_;
  control::SessionPtr session_;
  bool input_ended_ = false;
};

}  // namespace

void RelaySession(control::Service& service, const control::Principal& caller,
                  const CallPtr& call) {
  const auto relay = std::make_shared<Relay>(service, caller, call);
  call->Keep(relay);
  relay->Receive();
}

}  // namespace berth::api
