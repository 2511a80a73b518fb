#include "net/http_server.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <utility>

namespace berth::net {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ContainsRegex;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// Echoes a request's target and body, and leaves the reply to /open to the test.
class HttpServerTest : public testing::Test, public HttpHandler {
 protected:
  bool WantsBody(const ServerRequest& head) override { return head.target != "/closed"; }

  Subscription Handle(ServerRequest request, ServerReply& reply) override {
    if (request.target != "/open") {
      reply.Send({.content_type = "text/plain"},
                 request.target + request.body + std::string(std::exchange(padding, 0), ' '));
      return nullptr;
    }
    open_reply = &reply;
    reply.Begin({.content_type = "text/plain"});
    const auto held = std::make_shared<int>();
    work = held;
    return held;
  }

  void Refuse(const ServerRequest&, int status, const std::string& why,
              ServerReply& reply) override {
    reply.Send({.status = status, .content_type = "text/plain"}, why);
  }

  void Connect(const HttpLimits& limits = {}) {
    Fd listener = ListenOnTcp(TcpAddress::Parse("127.0.0.1:0").value()).value();
    address = TcpAddress::Of(listener.get()).value();
    server.emplace(loop, *this, limits);
    server->Serve(std::move(listener));
    Reconnect();
  }

  void Reconnect() {
    client = Fd(socket(AF_INET, SOCK_STREAM, 0));
    ASSERT_EQ(connect(client.get(), address.data(), address.size()), 0);
  }

  void Send(std::string_view bytes) const { ASSERT_TRUE(WriteAll(client.get(), bytes)); }

  void RunUntil(const std::function<bool()>& condition) {
    for (const Time deadline = WallClock() + 60s; !condition();) {
      ASSERT_LT(WallClock(), deadline);
      const Subscription tick = loop.After(1ms, [this] { loop.Stop(); });
      loop.Run();
    }
  }

  // Reads until the server has sent `ending`, or else has closed the connection.
  std::string Receive(std::string_view ending = "") {
    std::string received;
    RunUntil([&] {
      std::array<char, 65536> buffer;
      ssize_t size = 0;
      while ((size = recv(client.get(), buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0) {
        received.append(buffer.data(), size);
      }
      return size == 0 || (!ending.empty() && received.ends_with(ending));
    });
    return received;
  }

  void OpenStream(const HttpLimits& limits = {}) {
    Connect(limits);
    Send("GET /open HTTP/1.1\r\n\r\n");
    EXPECT_THAT(Receive("\r\n\r\n"), HasSubstr("Transfer-Encoding: chunked"));
  }

  EventLoop loop;
  std::optional<HttpServer> server;
  TcpAddress address;
  Fd client;
  // Added to the next reply.
  size_t padding = 0;
  ServerReply* open_reply = nullptr;
  std::weak_ptr<int> work;
};

TEST_F(HttpServerTest, AnswersPipelinedRequestsInOrder) {
  Connect();
  Send(
      "GET /a HTTP/1.1\r\n\r\nPOST /b HTTP/1.1\r\nContent-Length: 2\r\n\r\nxy"
      "POST /c HTTP/1.1\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
      "1\r\nz\r\n0\r\n\r\n");
  EXPECT_THAT(Receive(), ContainsRegex("/aHTTP/1.1 200.*/bxyHTTP/1.1 200.*close\r\n\r\n/cz$"));
}

TEST_F(HttpServerTest, InvitesTheBodyOfAClientThatWaits) {
  Connect();
  Send("POST /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
  EXPECT_EQ(Receive("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  Send("xy");
  EXPECT_THAT(Receive("/axy"), StartsWith("HTTP/1.1 200 OK"));
}

TEST_F(HttpServerTest, NeitherInvitesNorAwaitsAnUnwantedBody) {
  Connect();
  Send("POST /closed HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\nxy");
  EXPECT_THAT(Receive(), AllOf(StartsWith("HTTP/1.1 200"), EndsWith("close\r\n\r\n/closed")));
}

TEST_F(HttpServerTest, SendsNoBodyForHead) {
  Connect();
  Send("HEAD /a HTTP/1.1\r\nConnection: close\r\n\r\n");
  EXPECT_THAT(Receive(), AllOf(HasSubstr("Content-Length: 2"), EndsWith("\r\n\r\n")));
}

TEST_F(HttpServerTest, RefusesWhatIsMalformedOrTooLarge) {
  const std::string post = "POST / HTTP/1.1\r\n";
  const std::string chunked = post + "Transfer-Encoding: chunked\r\n\r\n";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"hello there\r\n\r\n", "400"},
      {post + "Content-Length: 11\r\nExpect: 100-continue\r\n\r\n", "413"},
      {post + "Content-Length: 11\r\n\r\n0123456789a", "413"},
      {chunked + "6\r\n012345\r\n6\r\n012345\r\n0\r\n\r\n", "413"},
      {post + "Long: " + std::string(2000, 'x'), "431"},
      {chunked + "1;" + std::string(2000, 'x'), "431"},
  };
  for (const auto& [request, status] : cases) {
    Connect({.header_bytes = 1024, .body_bytes = 10});
    Send(request);
    EXPECT_THAT(Receive(), StartsWith("HTTP/1.1 " + status)) << request;
  }
}

TEST_F(HttpServerTest, TimesOutAStalledRequestAndAnIdleConnection) {
  Connect({.request_timeout = 10ms});
  Send("POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nx");
  EXPECT_THAT(Receive(), AllOf(StartsWith("HTTP/1.1 408"), HasSubstr("within 10ms")));
  Connect({.idle_timeout = 10ms});
  EXPECT_EQ(Receive(), "");
}

TEST_F(HttpServerTest, TakesABodyOfExactlyTheLimit) {
  Connect({.body_bytes = 10});
  Send("POST / HTTP/1.1\r\nContent-Length: 10\r\n\r\n0123456789");
  EXPECT_THAT(Receive("0123456789"), StartsWith("HTTP/1.1 200"));
}

TEST_F(HttpServerTest, GivesUpTheLargestUnfinishedBodyOnceTheyAreTooMuchTogether) {
  Connect({.unfinished_bytes = 1000});
  const std::string head = "POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: ";
  Send(head + "998\r\n\r\n");
  Receive("\r\n\r\n");
  Fd large = std::move(client);
  Reconnect();
  Send(head + "3\r\n\r\n");
  Receive("\r\n\r\n");
  std::swap(large, client);
  EXPECT_THAT(Receive(), AllOf(StartsWith("HTTP/1.1 429"), HasSubstr("unfinished")));
  std::swap(large, client);
  Send("abc");
  EXPECT_THAT(Receive("abc"), StartsWith("HTTP/1.1 200"));
}

TEST_F(HttpServerTest, GivesUpALargeReplyThatIsNotTaken) {
  constexpr size_t kBytes = size_t{32} << 20U;
  Connect({.unfinished_bytes = kBytes + 10});
  padding = kBytes;
  Send("GET / HTTP/1.1\r\n\r\n");
  int turns = 0;
  RunUntil([&] { return padding == 0 && ++turns > 3; });
  EXPECT_LT(Receive().size(), kBytes);
}

TEST_F(HttpServerTest, StreamsInChunksAndKeepsTheConnection) {
  OpenStream();
  open_reply->Write("hello", [this] { open_reply->Write("", [this] { open_reply->End(); }); });
  EXPECT_EQ(Receive("0\r\n\r\n"), "5\r\nhello\r\n0\r\n\r\n");
  Send("GET /next HTTP/1.1\r\n\r\n");
  EXPECT_THAT(Receive("/next"), StartsWith("HTTP/1.1 200"));
  EXPECT_TRUE(work.expired());
}

TEST_F(HttpServerTest, AnAbortedStreamHasNoLastChunk) {
  OpenStream();
  open_reply->Write("x", nullptr);
  open_reply->Abort();
  EXPECT_EQ(Receive(), "1\r\nx\r\n");
}

TEST_F(HttpServerTest, StreamsToAnOldClientWithoutChunks) {
  Connect();
  Send("GET /open HTTP/1.0\r\n\r\n");
  EXPECT_THAT(Receive("\r\n\r\n"), Not(HasSubstr("chunked")));
  open_reply->Write("x", nullptr);
  open_reply->End();
  EXPECT_EQ(Receive(), "x");
}

TEST_F(HttpServerTest, AsksForMoreOnlyOnceTheClientReads) {
  OpenStream();
  bool written = false;
  open_reply->Write(std::string(size_t{64} << 20, 'x') + "!", [&] { written = true; });
  int turns = 0;
  RunUntil([&] { return ++turns > 100; });
  EXPECT_FALSE(written);
  Receive("!\r\n");
  RunUntil([&] { return written; });
}

TEST_F(HttpServerTest, DropsTheWorkOfAClientThatLeavesAQuietStream) {
  OpenStream();
  EXPECT_FALSE(work.expired());
  client = Fd();
  RunUntil([this] { return work.expired(); });
}

TEST_F(HttpServerTest, FinishesAReplyAfterItStopsAccepting) {
  OpenStream();
  server->StopAccepting();
  open_reply->End();
  EXPECT_EQ(Receive(), "0\r\n\r\n");
}

}  // namespace
}  // namespace berth::net
