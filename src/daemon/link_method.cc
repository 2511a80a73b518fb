#include "daemon/link_method.h"

#include <array>

namespace berth::daemon {
namespace {

// A call as the fleet sees it.
class CallPipe final : public remote::Pipe {
 public:
  CallPipe(Loop& loop, const api::CallPtr& call) : loop_(loop), call_(call) {
    // The transport drops a call whose client has left.
    call->Keep(Subscription(nullptr, [&loop, reader = reader_](void*) {
      loop.Post([reader] { Answer(*reader, HungUp()); });
    }));
  }
  CallPipe(const CallPipe&) = delete;
  CallPipe& operator=(const CallPipe&) = delete;

  ~CallPipe() override { Refuse({ErrorCode::kUnavailable, "the server hung up"}); }

  void Read(Callback<std::string> done) override {
    *reader_ = std::move(done);
    const api::CallPtr call = call_.lock();
    if (!call) return loop_.Post([reader = reader_] { Answer(*reader, HungUp()); });
    call->Receive([reader = reader_](Result<std::optional<api::Call::Input>> input) {
      if (!input || !input->has_value()) return Answer(*reader, HungUp());
      Answer(*reader, std::move(input->value().bytes));
    });
  }

  void Write(const google::protobuf::Message& frame, Task sent) override {
    if (const api::CallPtr call = call_.lock()) call->Send(std::array{&frame}, std::move(sent));
  }

  void Refuse(const Error& why) override {
    if (const api::CallPtr call = call_.lock()) call->Fail(why);
  }

 private:
  static std::unexpected<Error> HungUp() { return Fail(ErrorCode::kUnavailable, "it hung up"); }

  static void Answer(Callback<std::string>& reader, Result<std::string> bytes) {
    if (reader) std::exchange(reader, nullptr)(std::move(bytes));
  }

  Loop& loop_;
  std::weak_ptr<api::Call> call_;
  std::shared_ptr<Callback<std::string>> reader_ = std::make_shared<Callback<std::string>>();
};

}  // namespace

api::Method LinkMethod(Loop& loop, remote::Fleet& fleet, api::Tokens& tokens) {
  const auto* service = remote::wire::Hello::descriptor()->file()->FindServiceByName("Link");
  const auto run = [&](const control::Principal& caller, const api::Message&,
                       const api::CallPtr& call) {
    remote::Fleet::Pass pass;
    if (tokens.PoolOf(caller.token)) {
      pass.find_pool = [&tokens, id = caller.token] { return tokens.PoolOf(id); };
      pass.spend = [&tokens, caller](const std::string& agent) {
        return tokens.Spend(caller, agent);
      };
    } else {
      pass.hash = caller.token;
    }
    fleet.Accept(std::move(pass), std::make_unique<CallPipe>(loop, call));
  };
  // It does not last in the dispatcher's sense: revoking a join token cuts off nobody who has
  // joined.
  return {.descriptor = service->method(0), .least_role = control::Role::kAgent, .run = run};
}

}  // namespace berth::daemon
