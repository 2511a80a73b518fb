#include "api/pump.h"

#include <gtest/gtest.h>

namespace berth::api {
namespace {

// Its client reads nothing, so it outlasts its end.
class StalledCall final : public Call {
  void ReadInput(Callback<std::optional<Input>> /*done*/) override {}
  void WriteAnswer(const Message& /*reply*/) override {}
  void WriteOpening() override {}
  void WriteMessages(std::span<const Message* const> /*messages*/, Task /*sent*/) override {}
  void WriteEnd() override {}
  void WriteFailure(const Error& /*error*/) override {}
};

TEST(PumpTest, InputThatComesAfterACallHasFailedIsNotUsed) {
  const CallPtr call = std::make_shared<StalledCall>();
  int used = 0;
  const Callback<int> take = WhileOpen<int>(call, [&used](const CallPtr&, int) { ++used; });
  take(1);
  call->Fail({ErrorCode::kUnauthenticated, "the token is revoked"});
  take(2);
  EXPECT_EQ(used, 1);
}

}  // namespace
}  // namespace berth::api
