#include "net/tcp_address.h"

#include <gmock/gmock.h>

namespace berth::net {
namespace {

TEST(TcpAddressTest, ReadsWhatItWrites) {
  for (const char* text : {"127.0.0.1:8420", "[::1]:0", "10.1.2.3:65535", "[::]:80"}) {
    EXPECT_EQ(TcpAddress::Parse(text).value().ToString(), text);
  }
  EXPECT_EQ(TcpAddress::Parse(":8420").value().ToString(), "0.0.0.0:8420");
}

TEST(TcpAddressTest, KnowsLoopback) {
  for (const char* text : {"127.0.0.1:1", "127.9.9.9:1", "[::1]:1"}) {
    EXPECT_TRUE(TcpAddress::Parse(text).value().IsLoopback()) << text;
  }
  for (const char* text : {":1", "0.0.0.0:1", "[::]:1", "10.0.0.127:1"}) {
    EXPECT_FALSE(TcpAddress::Parse(text).value().IsLoopback()) << text;
  }
}

TEST(TcpAddressTest, RefusesWhatIsNotHostAndPort) {
  for (const char* text : {"", "8420", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "::1:80",
                           "http://127.0.0.1:80"}) {
    const Result<TcpAddress> address = TcpAddress::Parse(text);
    ASSERT_FALSE(address) << text;
    EXPECT_THAT(address.error().message, testing::HasSubstr("is not HOST:PORT"));
  }
}

}  // namespace
}  // namespace berth::net
