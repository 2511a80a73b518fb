#include "cli/http_reply.h"

#include <gtest/gtest.h>

namespace berth::cli {
namespace {

TEST(HttpReply, ReadsTheSameWhereverTheBytesAreCut) {
  for (const std::string_view wire :
       {"HTTP/1.1 200 OK\r\nContent-Length: 12\r\n\r\nhello\r\nworld",
        "HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked\r\n\r\n"
        "2;x=y\r\nhe\r\nA\r\nllo\r\nworld\r\n0\r\nTrailer: 1\r\n\r\n"}) {
    for (size_t size = 1; size <= wire.size(); ++size) {
      HttpReply reply;
      for (size_t start = 0; start < wire.size(); start += size) {
        ASSERT_FALSE(reply.complete());
        ASSERT_TRUE(reply.Feed(wire.substr(start, size)));
      }
      EXPECT_TRUE(reply.complete());
      EXPECT_EQ(reply.status(), 200);
      EXPECT_EQ(reply.body(), "hello\r\nworld");
    }
  }
}

TEST(HttpReply, RefusesOtherProtocols) {
  EXPECT_FALSE(HttpReply().Feed("SSH-2.0"));
  EXPECT_FALSE(HttpReply().Feed("HTTP/1.1 fine\r\n\r\n"));
  EXPECT_FALSE(HttpReply().Feed("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n"));
}

}  // namespace
}  // namespace berth::cli
