#include "cli/connection.h"

#include <gtest/gtest.h>

#include "cli/servers.h"

namespace berth::cli {
namespace {

std::string Url(std::string_view text) {
  const auto address = ServerAddress::Parse(text);
  return address ? (address->tls ? "https://" : "http://") + address->Authority() : "refused";
}

TEST(ServerAddress, SendsNoTokenInPlainTextOffLoopbackUnlessTold) {
  EXPECT_EQ(Url("127.0.0.1:8420"), "http://127.0.0.1:8420");
  EXPECT_EQ(Url("[::1]:8420"), "http://[::1]:8420");
  EXPECT_EQ(Url("berth.example:8420"), "https://berth.example:8420");
  EXPECT_EQ(Url("127.0.0.1.example:1"), "https://127.0.0.1.example:1");
  EXPECT_EQ(Url("HTTP://berth.example/"), "http://berth.example:80");
  EXPECT_EQ(Url("https://[::1]"), "https://[::1]:443");
}

TEST(ServerAddress, RefusesWhatItWouldHaveToGuess) {
  for (const char* text : {"berth", ":1", "a:99999", "ftp://a:1", "http://a/v1", "::1", "u@a:1"}) {
    EXPECT_EQ(Url(text), "refused") << text;
  }
}

TEST(ServerAddress, AllOfAListAreEquallyProtected) {
  EXPECT_EQ(ParseServers("a.example:1, https://b.example").value().size(), 2U);
  EXPECT_EQ(ParseServers("127.0.0.1:1,http://b.example").value().size(), 2U);
  for (const char* text : {"https://a,http://b", "127.0.0.1:1,b.example:1", "a:1,", "a:1,,b:1"}) {
    EXPECT_FALSE(ParseServers(text)) << text;
  }
}

}  // namespace
}  // namespace berth::cli
