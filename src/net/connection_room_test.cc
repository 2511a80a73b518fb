#include "net/connection_room.h"

#include <gmock/gmock.h>

#include <vector>

namespace berth::net {
namespace {

class ConnectionRoomTest : public testing::Test {
 protected:
  void SetUp() override { room.SetLimit(2); }

  ConnectionRoom::Seat& Enter(const std::string& peer) {
    const size_t number = seats.size();
    seats.push_back(room.Enter(peer, [this, number] { evicted.push_back(number); }));
    return *seats.back();
  }

  void FillUp(const std::string& peer) {
    while (seats.size() < 2 + ConnectionRoom::kSpareSeats) Enter(peer);
  }

  ConnectionRoom room;
  std::vector<std::unique_ptr<ConnectionRoom::Seat>> seats;
  std::vector<size_t> evicted;
};

TEST_F(ConnectionRoomTest, RefusesAUsePastTheLimitUntilOneEnds) {
  ConnectionRoom::Seat& shared = Enter("a");
  EXPECT_TRUE(shared.Use());
  EXPECT_TRUE(Enter("b").Use());
  EXPECT_TRUE(shared.Use());
  ConnectionRoom::Seat& late = Enter("c");
  const Error refusal = late.Use().error();
  EXPECT_EQ(refusal.code, ErrorCode::kExhausted);
  EXPECT_THAT(refusal.message, testing::HasSubstr("limits.connections"));
  shared.EndUse();
  EXPECT_FALSE(late.Use());
  shared.EndUse();
  EXPECT_TRUE(late.Use());
  EXPECT_FALSE(shared.Use());
  seats[1].reset();
  EXPECT_TRUE(shared.Use());
}

TEST_F(ConnectionRoomTest, EvictsTheLongestUnusedOfThePeerThatHasMost) {
  Enter("modest");
  EXPECT_TRUE(Enter("greedy").Use());
  ConnectionRoom::Seat& recent = Enter("greedy");
  FillUp("greedy");
  EXPECT_TRUE(recent.Use());
  recent.EndUse();
  EXPECT_THAT(evicted, testing::IsEmpty());
  Enter("new");
  Enter("greedy");
  EXPECT_THAT(evicted, testing::ElementsAre(3, 4));
  EXPECT_FALSE(seats[3]->Use());
}

TEST_F(ConnectionRoomTest, NeverEvictsWhatIsInUseHoweverMuchThatIs) {
  for (int i = 0; i < 200; ++i) EXPECT_TRUE(Enter("operator").Use(/*always=*/true));
  room.SetLimit(1);
  for (size_t i = 0; i <= ConnectionRoom::kSpareSeats; ++i) Enter("other");
  EXPECT_THAT(evicted, testing::ElementsAre(200));
}

}  // namespace
}  // namespace berth::net
