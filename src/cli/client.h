#pragma once

#include <google/protobuf/message_lite.h>

#include <optional>
#include <string>
#include <vector>

#include "base/state_folder.h"
#include "cli/background.h"
#include "cli/connection.h"
#include "cli/http_reply.h"
#include "cli/invocation.h"
#include "cli/servers.h"

namespace berth::cli {

struct RemoteServer;

inline constexpr Clock::duration kLongestTakeover = std::chrono::seconds(20);

// Calls the API's methods, one at a time, over a connection that it opens when it needs one.
class Client {
 public:
  using Message = google::protobuf::MessageLite;

  // For the server that the flags, the environment or `berth login` name.
  static Result<Client> For(const Invocation& invocation,
                            StartServer start = StartServer::kIfItRan);
  static Result<Client> To(const RemoteServer& server);

  // A second client of the same server.
  Client Another() const { return Client(target_, start_); }
  // Null if the server is reached over TCP.
  const StateFolder* folder() const { return target_.folder ? &*target_.folder : nullptr; }
  // Only for a server that is reached over TCP: the one that it reached last, and with what token.
  const ServerAddress& address() const { return target_.addresses[target_.leader.index]; }
  const std::string& token() const { return target_.token; }
  // After a failure: true if the server, or what answers in its place, refused the request.
  bool was_refused() const { return was_refused_; }
  // Of the leader that it reached last. 0 if that server has no standby.
  int64_t epoch() const { return target_.leader.epoch; }

  // Does nothing if it is connected. From then on, only a server that crashed is started again.
  // `patience` is for a takeover that is under way.
  Result<> Connect(Clock::duration patience = kLongestTakeover);

  // `patience` is how long the server may take. A call that does no harm twice is repeated across a
  // takeover.
  template <typename Response>
  Result<Response> Call(std::string_view method, const Message& request,
                        Clock::duration patience = std::chrono::minutes(2)) {
    Response response;
    BERTH_TRY(Exchange(method, request, response, patience));
    return response;
  }

  // For a streaming method: Send, then Next until kEnd or a failure.
  Result<> Send(std::string_view method, const Message& request);
  enum class Arrival { kMessage, kEnd, kNothingYet };
  // kNothingYet at the deadline, or once `wake_fd` can be read.
  Result<Arrival> Next(Message& message, Deadline deadline, int wake_fd);

  struct Upgraded {
    Connection connection;
    // What was read past the server's answer.
    std::string unread;
  };
  // Gives its connection away, as a WebSocket to `path`.
  Result<Upgraded> OpenWebSocket(std::string_view path);
  // Fails if the leader that it reached last has a successor.
  Result<> CheckLeader();

 private:
  struct Target {
    std::optional<StateFolder> folder;
    std::vector<ServerAddress> addresses;
    Leader leader;
    std::string token;
    std::string token_file;
    std::string ca_file;
    // Under which `berth login` saved it, if it did.
    std::string name;
  };

  Client(Target target, StartServer start) : target_(std::move(target)), start_(start) {}

  Result<> Exchange(std::string_view method, const Message& request, Message& response,
                    Clock::duration patience);
  Result<> ExchangeOnce(std::string_view method, const Message& request, Message& response,
                        Clock::duration patience);
  // `rest` is the headers of this kind of request, an empty line, and the body.
  Result<> SendRequest(std::string_view verb_and_path, std::string_view rest);
  Result<> Receive(Message& response, Deadline deadline);
  // False if nothing came.
  Result<bool> ReadMore(Deadline deadline, int wake_fd);
  Result<> ReadToEnd(Deadline deadline);
  // True if the token's file now holds another, as a pod's does every hour.
  bool RenewToken();
  std::unexpected<Error> Refusal(const std::string& bytes);
  // Gives up the connection.
  std::unexpected<Error> Drop(Error error);

  Target target_;
  StartServer start_;
  std::optional<Connection> connection_;
  HttpReply reply_;
  bool was_refused_ = false;
  // A leader that is silent until then may be frozen, and have a successor.
  Deadline next_leader_check_;
};

// Spaces out attempts to reach a server that has gone away, or has asked for a short pause.
class Retry {
 public:
  explicit Retry(Clock::duration patience) : patience_(patience) {}

  // Waits before the next attempt, but not past `wake_fd` becoming readable. False if `error` will
  // not pass, or has lasted too long. The first failure in a row is remarked on.
  bool After(const Error& error, int wake_fd = -1);
  void Succeeded();

 private:
  Clock::duration patience_;
  std::optional<Deadline> first_failure_;
};

}  // namespace berth::cli
