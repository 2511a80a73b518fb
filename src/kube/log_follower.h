#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "kube/backoff.h"
#include "kube/client.h"
#include "kube/log_parser.h"

namespace berth::kube {

// Reads one container's output to its end, through breaks in the stream.
class LogFollower {
 public:
  struct Options {
    std::string name_space;
    std::string pod;
    std::string container;
    // Where an earlier follower got to, or empty.
    std::string cursor;
    std::function<void(std::string data, std::string cursor)> on_output;
  };

  LogFollower(Client& client, Options options);

  // Reading pauses while too much output has not been confirmed this way.
  void Confirm(std::string_view cursor);

  // The container has ended, or is out of reach: reads what is left, then calls `done` with what
  // kept it from reading all, if anything did. A node that fails is tried again for `patience`.
  void Finish(Duration patience, std::function<void(const std::string& problem)> done);

 private:
  void Open();
  void OnData(std::string_view data);
  void OnEnd(const Result<Response>& response);
  void Deliver(std::string output);
  void ExpectData();
  void OnFailure(const std::string& problem, bool nodes_fault);
  void Conclude(const std::string& problem);
  bool congested() const;

  Client& client_;
  Options options_;
  LogParser parser_;
  // The cursor and size of each piece that is not confirmed.
  std::deque<std::pair<std::string, size_t>> unconfirmed_;
  size_t unconfirmed_bytes_ = 0;

  std::function<void(const std::string&)> done_;
  Duration patience_{};
  std::optional<Time> failing_since_;
  // The open stream was asked for after the container ended, so its end is the log's.
  bool last_stream_ = false;
  Backoff backoff_;
  Call call_;
  Subscription timer_;
};

}  // namespace berth::kube
