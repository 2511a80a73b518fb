// Sessions, from the controller's commands to the real shim's processes.

#include <netinet/in.h>
#include <sys/socket.h>

#include "backends/local/ports.h"
#include "backends/local/testing/backend_fixture.h"

namespace berth::backends::local {
namespace {

using testing::EndsWith;

constexpr size_t kWindow = 256 * 1024;

class SessionTest : public LocalBackendTest {
 protected:
  struct Session {
    uint64_t id = 0;
    bool opened = false;
    std::string out;
    std::string err;
    size_t input_taken = 0;
    std::optional<int> exit_code;
    std::string failure;

    bool over() const { return exit_code || !failure.empty(); }
  };

  void TearDown() override {
    Stop();
    End();
  }

  void Record(const internal::Event& event) override {
    LocalBackendTest::Record(event);
    if (!event.has_session()) return;
    Session& session = sessions_.at(event.session().id());
    const v1::SessionOutput& output = event.session().output();
    EXPECT_FALSE(session.over());
    EXPECT_TRUE(!event.session().has_output() || output.opened() != session.opened);
    session.opened = session.opened || output.opened();
    session.out += output.out();
    session.err += output.err();
    session.input_taken += event.session().taken();
    session.failure = event.session().failure();
    if (output.has_exit_code()) session.exit_code = output.exit_code();
    if (taking_) Take(session, output.out().size() + output.err().size());
  }

  void Tell(const Session& session, const std::function<void(internal::SessionCommand&)>& fill) {
    Send([&](auto& command) {
      command.mutable_session()->set_id(session.id);
      fill(*command.mutable_session());
    });
  }

  Session& Open(const v1::SessionRequest& request) {
    const uint64_t id = sessions_.size() + 1;
    Session& session = sessions_[id] = {id};
    Tell(session, [&](auto& command) {
      *command.mutable_open()->mutable_key() = start_.key();
      *command.mutable_open()->mutable_request() = request;
    });
    return session;
  }

  static v1::Terminal Size(int rows, int columns) {
    v1::Terminal terminal;
    terminal.set_rows(rows);
    terminal.set_columns(columns);
    terminal.set_type("vt220");
    return terminal;
  }

  Session& Exec(const std::string& script, bool input = false, bool terminal = false) {
    v1::SessionRequest request;
    for (const char* word : {"sh", "-c", script.c_str()}) request.mutable_exec()->add_command(word);
    request.mutable_exec()->set_stdin(input);
    if (terminal) *request.mutable_exec()->mutable_terminal() = Size(30, 100);
    return Open(request);
  }

  Session& Attach() {
    v1::SessionRequest request;
    *request.mutable_attach()->mutable_terminal() = Size(30, 100);
    return Open(request);
  }

  Session& Forward(int port) {
    v1::SessionRequest request;
    request.set_port(port);
    return Open(request);
  }

  void Type(const Session& session, const std::string& data) {
    Tell(session, [&](auto& command) { command.mutable_input()->set_data(data); });
  }
  void EndInput(const Session& session) {
    Tell(session, [](auto& command) { command.mutable_input()->set_end(true); });
  }
  void Take(const Session& session, size_t bytes) {
    Tell(session, [&](auto& command) { command.set_taken(bytes); });
  }
  void Close(const Session& session) {
    Tell(session, [](auto& command) { command.set_close(true); });
  }
  void Await(const Session& session, const std::string& text) {
    RunUntil([&] { return session.out.contains(text) || session.over(); });
    EXPECT_THAT(session.out, HasSubstr(text)) << session.failure;
  }
  void Finish(Session&& temporary) = delete;
  const Session& Finish(const Session& session) {
    RunUntil([&] { return session.over(); });
    return session;
  }

  void Idle() {
    Describe("exec sleep 100");
    Start();
  }

  std::map<uint64_t, Session> sessions_;
  bool taking_ = true;
};

TEST_F(SessionTest, ACommandRunsAsTheReplicaDoes) {
  Describe("exec sleep 100");
  start_.mutable_replicas(0)->add_devices(3);
  if (geteuid() == 0) Share();
  Start();
  const Session& ran =
      Finish(Exec("cat; echo $(id -u) $(pwd) $CUDA_VISIBLE_DEVICES; echo no >/dev/stderr; exit 7"));
  EXPECT_EQ(ran.out, fmt::format("{} {} 3\n", geteuid() == 0 ? 65534 : geteuid(), folder_.path()));
  EXPECT_EQ(ran.err, "no\n");
  EXPECT_EQ(ran.exit_code, 7);
  EXPECT_EQ(Finish(Exec("kill -9 $$")).exit_code, 137);
  EXPECT_EQ(Finish(Exec("sleep 100 & echo left")).out, "left\n");
  EXPECT_EQ(seen_[0].out, "");
}

TEST_F(SessionTest, WhatCannotBeDoneSaysWhy) {
  Idle();
  v1::SessionRequest request;
  request.mutable_exec()->add_command("no-such-thing");
  EXPECT_THAT(Finish(Open(request)).failure, HasSubstr("no such program"));
  EXPECT_THAT(Finish(Exec(std::string(70'000, ' '))).failure, HasSubstr("longer than"));
  EXPECT_THAT(Finish(Attach()).failure, HasSubstr("stdin or tty"));
  Stop();
  End();
  EXPECT_THAT(Finish(Exec("true")).failure, HasSubstr("has ended"));
}

TEST_F(SessionTest, ATerminalHasASizeKeysAndAnEnd) {
  Idle();
  const Session& shell = Exec("PS1='> ' exec bash --norc", true, true);
  Type(shell, "echo $TERM $(stty size)\n");
  Await(shell, "vt220 30 100");
  Tell(shell, [](auto& command) { *command.mutable_input()->mutable_resize() = Size(40, 120); });
  Type(shell, "sh -c 'stty size; exec sleep 100'\n");
  Await(shell, "40 120");
  Type(shell, "\x03");
  Await(shell, "^C");
  EndInput(shell);
  EXPECT_EQ(Finish(shell).exit_code, 130);

  const Session& count = Exec("wc -c", true, true);
  Type(count, "abc");
  EndInput(count);
  EXPECT_THAT(Finish(count).out, EndsWith("3\r\n"));
}

TEST_F(SessionTest, NeitherSideOutrunsTheOther) {
  Idle();
  taking_ = false;
  const Session& session = Exec("cat", true);
  std::string sent;
  const auto pour = [&] {
    while (sent.size() < 8 << 20 && sent.size() - session.input_taken < kWindow) {
      const std::string piece(100'000, static_cast<char>('a' + sent.size() % 23));
      Type(session, piece);
      sent += piece;
    }
  };
  RunUntil([&] { return pour(), session.out.size() >= kWindow; });
  for (int i = 0; i < 100; ++i) pour(), RunFor(milliseconds(2));
  EXPECT_LT(session.out.size(), kWindow + 65'536);
  EXPECT_LT(session.input_taken, 2 << 20);

  taking_ = true;
  Take(session, session.out.size());
  RunUntil([&] { return pour(), sent.size() >= 8 << 20; });
  EndInput(session);
  EXPECT_EQ(Finish(session).exit_code, 0);
  EXPECT_TRUE(session.out == sent);
  EXPECT_EQ(session.input_taken, sent.size());
}

TEST_F(SessionTest, ACommandEndsWithItsClientItsServerOrItsReplica) {
  Idle();
  const auto sleeper = [&]() -> const Session& {
    const Session& session = Exec("echo $$; exec sleep 100");
    Await(session, "\n");
    return session;
  };
  const Session& closed = sleeper();
  const Session& cut_off = sleeper();
  Close(closed);
  RunUntil([&] { return !Runs(std::string(Trim(closed.out))); });
  EXPECT_TRUE(Runs(std::string(Trim(cut_off.out))));
  Restart();
  Resume();
  RunUntil([&] { return !Runs(std::string(Trim(cut_off.out))); });
  const Session& stopped = sleeper();
  Stop();
  EXPECT_EQ(Finish(stopped).exit_code, 143);
  EXPECT_FALSE(closed.over());
}

TEST_F(SessionTest, ACommandCountsInTheMemoryLimit) {
  Describe("exec sleep 100");
  (*start_.mutable_roles(0)->mutable_limits())["memory"] = 50 << 20;
  Start();
  Exec("python3 -c 'import time; held = b\"x\" * (200 << 20); time.sleep(100)'");
  EXPECT_EQ(End().cause(), Ended::OUT_OF_MEMORY);
}

TEST_F(SessionTest, TheFirstToAttachMissesNothingOfAQuickCommand) {
  Describe("echo $$; echo oops >&2; exit 5");
  start_.set_stdin(true);
  Start();
  const std::string pid = FirstLine();
  RunUntil([&] { return !std::filesystem::exists("/proc/" + pid); });
  const Session& late = Finish(Attach());
  EXPECT_EQ(late.out + late.err, pid + "\noops\n");
  EXPECT_EQ(late.exit_code, 5);
  EXPECT_EQ(End().exit_code(), 5);
}

TEST_F(SessionTest, AnAttachedPipeLosesNothingAndCanBeEnded) {
  Describe("head -c 3000000 /dev/zero; cat", 2);
  start_.set_stdin(true);
  Start();
  EXPECT_EQ(End(1).exit_code(), 0);
  const Session& session = Attach();
  Type(session, "typed");
  EndInput(session);
  EXPECT_EQ(Finish(session).out.size(), 3'000'005);
  End();
  EXPECT_TRUE(seen_[0].out == session.out);
}

TEST_F(SessionTest, AJobsTerminalOutlivesClientsAndServers) {
  Describe("PS1='prompt> ' exec bash --norc");
  start_.set_tty(true);
  Start();
  RunUntil([&] { return seen_[0].out.contains("prompt> "); });
  const Session& first = Attach();
  Await(first, "prompt> ");
  Type(first, "kept=$((6 * 7)); stty size\n");
  Await(first, "30 100");
  Restart();
  Resume();
  const Session& second = Attach();
  RunUntil([&] { return second.opened; });
  const Session& third = Attach();
  EXPECT_THAT(Finish(second).failure, HasSubstr("another session"));
  Type(third, "exit $kept\n");
  EXPECT_EQ(Finish(third).exit_code, 42);
  EXPECT_EQ(End().exit_code(), 42);
  EXPECT_THAT(seen_[0].out, HasSubstr("30 100"));
}

TEST_F(SessionTest, APortLeadsToTheReplicasListener) {
  folder_.Write("shout.py", R"(
import socket, sys
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
listener = socket.create_server((sys.argv[1], 0), family=family)
print(listener.getsockname()[1], flush=True)
connection = listener.accept()[0]
listener.close()
connection.sendall(connection.makefile("rb").read().upper())
)");
  Idle();
  const bool has_v6 = ReadFile("/proc/net/if_inet6").value_or("").contains(" lo");
  for (const std::string address : {"0.0.0.0", "127.0.0.1", "127.0.0.2", "::", "::1"}) {
    if (address.contains(':') && !has_v6) continue;
    const Session& server = Exec("python3 shout.py " + address);
    Await(server, "\n");
    const Session& client = Forward(std::stoi(server.out));
    Type(client, "hello");
    EndInput(client);
    EXPECT_EQ(Finish(client).out, "HELLO") << address << client.failure;
    EXPECT_EQ(client.exit_code, 0);
  }
}

TEST_F(SessionTest, SomeoneElsesListenerIsNeitherReachedNorReady) {
  Describe("echo $BERTH_PORT; exec sleep 100");
  Role().set_port(0);
  Start();
  const int port = std::stoi(FirstLine());
  EXPECT_THAT(Finish(Forward(port)).failure, HasSubstr("not one that the replica listens on"));

  const Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  EXPECT_THAT(Finish(Forward(port)).failure, HasSubstr("not this replica's"));
  RunFor(milliseconds(600));
  EXPECT_FALSE(seen_[0].ready);
  EXPECT_LT(accept(listener.get(), nullptr, nullptr), 0);
  EXPECT_THAT(Ports::Take(port).error().message, HasSubstr("is taken"));
}

}  // namespace
}  // namespace berth::backends::local
