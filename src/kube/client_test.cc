#include "kube/client.h"

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/boot_time.h"
#include "kube/log_follower.h"
#include "net/http_server.h"

namespace berth::kube {
namespace {

// Answers what a real API server cannot be made to answer on demand.
class ClientTest : public testing::Test, public net::HttpHandler {
 protected:
  ClientTest() {
    Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    EXPECT_EQ(bind(listener.get(), generic, size), 0);
    EXPECT_EQ(listen(listener.get(), SOMAXCONN), 0);
    EXPECT_EQ(getsockname(listener.get(), generic, &size), 0);
    server.Serve(std::move(listener));
    const std::string url = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    client = Client::Open(loop, {.server = url}).value();
  }

  Subscription Handle(net::ServerRequest request, net::ServerReply& reply) override {
    targets.push_back(request.target);
    answer(reply);
    return nullptr;
  }

  void Refuse(const net::ServerRequest& /*request*/, int /*status*/, const std::string& why,
              net::ServerReply& /*reply*/) override {
    ADD_FAILURE() << why;
  }

  Result<Response> Get() { return Fetch({.path = "/"}); }

  Result<Response> Fetch(Request request) {
    Result<Response> result;
    const Call call = client->Send(std::move(request), [&](Result<Response> response) {
      result = std::move(response);
      loop.Stop();
    });
    loop.Run();
    return result;
  }

  net::EventLoop loop;
  net::HttpServer server{loop, *this};
  std::unique_ptr<Client> client;
  std::function<void(net::ServerReply&)> answer;
  std::vector<std::string> targets;
};

TEST_F(ClientTest, WaitsAsLongAsItIsTold) {
  answer = [&](net::ServerReply& reply) {
    reply.Send({targets.size() == 1 ? 429 : 200, "text/plain", {{"Retry-After", "1"}}}, "");
  };
  const Time start = loop.Now();
  EXPECT_EQ(Get().value().status, 200);
  EXPECT_GE(loop.Now() - start, std::chrono::seconds(1));
}

TEST_F(ClientTest, AProxysErrorPageIsAFailureThatMayPass) {
  answer = [](net::ServerReply& reply) { reply.Send({502, "text/html"}, "<p>no</p>\n"); };
  const Result<Response> response = Get();
  EXPECT_TRUE(IsTransient(response));
  EXPECT_EQ(FailureMessage(response), "HTTP 502: <p>no</p>");
}

TEST_F(ClientTest, AbandonedCallsGiveUpTheirPlaces) {
  std::vector<Call> calls(200);
  for (Call& call : calls) {
    call = client->Send({.path = "/abandoned"}, [](const Result<Response>&) { ADD_FAILURE(); });
  }
  answer = [&](net::ServerReply& reply) {
    calls.clear();
    if (targets.back() == "/") reply.Send({200, "text/plain"}, "");
  };
  EXPECT_TRUE(Get());
  EXPECT_LE(targets.size(), 65U);
}

TEST_F(ClientTest, ADenialCountsOnlyOnceTheApiServerIsReady) {
  constexpr std::string_view kDenial = R"({"message":"User \"a\" cannot create resource"})";
  std::deque<int> statuses = {403, 500, 200, 403, 200, 403};
  answer = [&](net::ServerReply& reply) {
    reply.Send({statuses.front(), "application/json"}, kDenial);
    statuses.pop_front();
  };
  EXPECT_EQ(Fetch({.method = "POST", .path = "/early"}).value().status, 200);
  EXPECT_EQ(Fetch({.method = "POST", .path = "/late"}).value().status, 403);
  EXPECT_THAT(targets,
              testing::ElementsAre("/early", "/readyz", "/early", "/late", "/readyz", "/late"));
}

TEST_F(ClientTest, AReadOnlyClientSendsNoWrite) {
  answer = [](net::ServerReply& reply) { reply.Send({200, "text/plain"}, ""); };
  client = Client::Open(loop, {.server = client->access().server, .read_only = true}).value();
  for (const char* method : {"POST", "PUT", "PATCH", "DELETE"}) {
    EXPECT_FALSE(Fetch({.method = method, .path = "/write"}));
    EXPECT_FALSE(Fetch({.method = method, .path = "/write", .is_for_lease = true}));
  }
  EXPECT_TRUE(Get());
  EXPECT_THAT(targets, testing::ElementsAre("/"));
}

TEST_F(ClientTest, WritesStopAtTheirDeadline) {
  answer = [](net::ServerReply& reply) { reply.Send({200, "text/plain"}, ""); };
  client->AllowWritesUntil(SinceBoot() + std::chrono::hours(1));
  EXPECT_TRUE(Fetch({.method = "POST", .path = "/early"}));
  client->AllowWritesUntil(SinceBoot());
  EXPECT_FALSE(Fetch({.method = "POST", .path = "/late"}));
  EXPECT_TRUE(Get());
  EXPECT_THAT(targets, testing::ElementsAre("/early", "/"));
}

TEST_F(ClientTest, ClientsThatShareTheirLeaveLoseItTogether) {
  answer = [](net::ServerReply& reply) { reply.Send({200, "text/plain"}, ""); };
  const Access access{.server = client->access().server, .leave = std::make_shared<WriteLeave>()};
  const auto holder = Client::Open(loop, access).value();
  client = Client::Open(loop, access).value();
  EXPECT_TRUE(Fetch({.method = "POST", .path = "/early"}));
  holder->ForbidWrites();
  EXPECT_FALSE(Fetch({.method = "POST", .path = "/late"}));
  EXPECT_THAT(targets, testing::ElementsAre("/early"));
}

TEST_F(ClientTest, ARenewalPassesStuckWritesWhichThenFailWithTheLease) {
  answer = [&](net::ServerReply& reply) {
    if (targets.back() != "/stuck") reply.Send({200, "text/plain"}, "");
  };
  size_t failures = 0;
  std::vector<Call> calls(200);
  for (Call& call : calls) {
    call =
        client->Send({.method = "POST", .path = "/stuck"}, [&](const Result<Response>& response) {
          EXPECT_FALSE(response);
          if (++failures == calls.size()) loop.Stop();
        });
  }
  EXPECT_TRUE(Fetch({.method = "PATCH", .path = "/lease", .is_for_lease = true}));
  EXPECT_EQ(failures, 0U);
  client->ForbidWrites();
  client->AbandonWrites();
  loop.Run();
  EXPECT_FALSE(client->has_writes_in_flight());
}

TEST_F(ClientTest, ALogGoesOnAfterABreak) {
  const std::string log = "2026-01-01T00:00:05Z one\n2026-01-01T00:00:06Z two\n";
  answer = [&](net::ServerReply& reply) {
    reply.Begin({200, "text/plain"});
    reply.Write(targets.size() == 1 ? log.substr(0, log.size() - 3) : log, nullptr);
    targets.size() == 1 ? reply.Abort() : reply.End();
  };
  std::string output;
  LogFollower follower(
      *client, {.on_output = [&](const std::string& data, const std::string&) { output += data; }});
  follower.Finish({}, [&](const std::string& problem) {
    EXPECT_EQ(problem, "");
    loop.Stop();
  });
  loop.Run();
  EXPECT_EQ(output, "one\ntwo\n");
  EXPECT_THAT(targets.back(), testing::EndsWith("sinceTime=2026-01-01T00%3A00%3A05Z"));
}

TEST_F(ClientTest, AFloodWaitsUntilItIsConfirmed) {
  constexpr size_t kSize = 16 << 20;
  answer = [&](net::ServerReply& reply) {
    reply.Send({200, "text/plain"}, "2026-01-01T00:00:05Z " + std::string(kSize, 'x'));
  };
  size_t received = 0;
  size_t confirmed = 0;
  std::string latest;
  LogFollower follower(*client, {.on_output = [&](const std::string& data, std::string cursor) {
    received += data.size();
    latest = std::move(cursor);
  }});
  bool finished = false;
  follower.Finish({}, [&](const std::string&) { finished = true; });
  while (!finished) {
    const Subscription pause = loop.After(std::chrono::milliseconds(100), [&] { loop.Stop(); });
    loop.Run();
    ASSERT_LT(received - confirmed, kSize / 2);
    confirmed = received;
    follower.Confirm(latest);
  }
  EXPECT_EQ(received, kSize);
  EXPECT_EQ(targets.size(), 1U);
}

}  // namespace
}  // namespace berth::kube
