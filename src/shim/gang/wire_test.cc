#include "shim/gang/wire.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include "shim/gang/address.h"

namespace berth::shim {
namespace {

using namespace std::string_literals;

// A Wire whose other end is in the test's hands.
struct Tapped {
  Tapped(Wire::Side side, const Card& card, uint32_t rank) {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
    tap = Descriptor(ends[0]);
    wire.emplace(Descriptor(ends[1]), side, card, rank);
  }

  // Returns what the wire sends in turn.
  std::string Tell(const std::string& bytes) {
    send(tap.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    for (int round = 0; round < 3; ++round) {
      Interests interests;
      wire->Watch(interests);
      interests.WakeWithin(0);
      interests.Wait();
      wire->Pump(interests);
    }
    return ReadSome(tap);
  }

  Descriptor tap;
  std::optional<Wire> wire;
};

class WireTest : public testing::Test {
 protected:
  // Returns all that the caller has sent.
  std::string Introduce(Tapped& caller) {
    const std::string answer = caller.Tell(listener_.Tell(""));
    const std::string packets = caller.Tell(listener_.Tell(answer));
    listener_.Tell(packets);
    return answer + packets;
  }

  const Card card_{.secret = std::string(32, 's'), .role = "main"};
  Tapped listener_{Wire::Side::kListener, card_, 1};
  Tapped caller_{Wire::Side::kCaller, card_, 1};
};

// From RFC 4231.
TEST(Hmac, MatchesThePublishedCase) {
  EXPECT_EQ(Hmac("Jefe", {"what do ya want ", "for nothing?"}).substr(0, 8),
            "\x5b\xdc\xc1\x46\xbf\x60\x75\x4e");
}

TEST_F(WireTest, PeersWithTheSecretTalkWithoutSendingIt) {
  caller_.wire->Send(Packet::Kind::kOrder, 7, "early");
  EXPECT_FALSE(Introduce(caller_).contains(card_.secret));
  const std::optional<Packet> packet = listener_.wire->Receive();
  ASSERT_TRUE(packet);
  EXPECT_EQ(packet->number, 7U);
  EXPECT_EQ(packet->data, "early");
}

TEST_F(WireTest, AnotherSecretRoleOrRankIsHungUpOn) {
  const Card other_attempt{.secret = std::string(32, 't'), .role = "main"};
  const Card other_role{.secret = card_.secret, .role = "side"};
  for (const auto& [card, rank] :
       {std::pair(&other_attempt, 1U), {&other_role, 1U}, {&card_, 2U}}) {
    listener_ = {Wire::Side::kListener, card_, 1};
    Tapped stranger(Wire::Side::kCaller, *card, rank);
    Introduce(stranger);
    EXPECT_TRUE(listener_.wire->closed());
    EXPECT_FALSE(listener_.wire->trusted() || stranger.wire->trusted());
  }
}

TEST_F(WireTest, ARecordedExchangeIsOfNoUse) {
  const std::string recorded = Introduce(caller_);
  ASSERT_TRUE(listener_.wire->trusted());
  Tapped next(Wire::Side::kListener, card_, 1);
  next.Tell(recorded);
  EXPECT_TRUE(next.wire->closed() && !next.wire->trusted());
}

TEST_F(WireTest, AListenerWithoutTheSecretIsToldNothing) {
  caller_.wire->Send(Packet::Kind::kOrder, 0, "environment");
  const std::string answer = caller_.Tell(listener_.Tell(""));
  EXPECT_EQ(caller_.Tell(answer.substr(32)), "");
  EXPECT_TRUE(caller_.wire->closed());
}

TEST_F(WireTest, APacketThatIsRepeatedReflectedOrChangedEndsIt) {
  for (const std::string_view how : {"repeated", "reflected", "changed"}) {
    listener_ = {Wire::Side::kListener, card_, 1};
    caller_ = {Wire::Side::kCaller, card_, 1};
    Introduce(caller_);
    caller_.wire->Send(Packet::Kind::kOrder, 0, "ls");
    std::string bytes = caller_.Tell("");
    Tapped& victim = how == "reflected" ? caller_ : listener_;
    if (how == "changed") bytes = Replaced(bytes, "ls", "rm");
    victim.Tell(how == "repeated" ? bytes + bytes : bytes);
    EXPECT_EQ(victim.wire->Receive().has_value(), how == "repeated") << how;
    EXPECT_FALSE(victim.wire->Receive()) << how;
    EXPECT_TRUE(victim.wire->closed()) << how;
  }
}

TEST(Resolver, ReadsHostsAndFollowsAnAliasInAReply) {
  const char* hosts = "# 10.0.0.1 box\n10.0.0.2\tbox.lab box\n::1 six\n";
  EXPECT_EQ(FindInHosts(hosts, "box"), "10.0.0.2");
  EXPECT_EQ(FindInHosts(hosts, "six"), "::1");
  EXPECT_EQ(FindInHosts(hosts, "lab"), std::nullopt);

  const std::string query = DnsQuery("main-0.gang", false);
  std::string reply =
      query + "\xc0\x0c\0\5\0\1\0\0\0\5\0\3\1x\0"s + "\1x\0\0\1\0\1\0\0\0\5\0\4\12\1\2\3"s;
  reply[7] = 2;
  EXPECT_EQ(AddressInReply(reply, query), "10.1.2.3");
  EXPECT_EQ(AddressInReply(reply.substr(0, reply.size() - 1), query), std::nullopt);
  reply[0] ^= 1;
  EXPECT_EQ(AddressInReply(reply, query), std::nullopt);
}

}  // namespace
}  // namespace berth::shim
