#pragma once

#include <chrono>
#include <string>

#include "kube/client.h"
#include "kube/json.h"

namespace berth::kube {

// Takes and keeps a Lease, and lets its client write only while it holds it.
class Lease {
 public:
  struct Options {
    std::string name_space;
    std::string name;
    // Shared with the processes that this one succeeds, which must have ended or lost the lead of
    // their database. Their Lease is taken without waiting for it to expire.
    std::string lineage;
    Task on_problem_changed;
  };

  Lease(Client& client, Options options);

  // Why it is not held. Empty if it is.
  const std::string& problem() const { return problem_; }

  // Ends the client's writes, and then frees the Lease for the next server. `done` comes within
  // seconds, whether or not that worked.
  void Release(Task done);

 private:
  // As SinceBoot counts.
  using Instant = Duration;

  void Read();
  void OnRead(const Result<Response>& response);
  bool MayTake(Json lease);
  void Take(Json lease);
  void Write(std::string method, const std::string& spec);
  void OnWritten(const Result<Response>& response, Instant sent);
  void OnFailure(const Result<Response>& response);
  void Lose(std::string problem);
  void SetProblem(std::string problem);
  void ClearHolder();
  Request Change(std::string method, const std::string& spec) const;
  std::string title() const { return options_.name_space + "/" + options_.name; }

  Client& client_;
  Options options_;
  const std::string path_;
  const std::string identity_;
  std::string problem_;
  // As last seen, and since when.
  std::string version_;
  Instant unchanged_since_{};
  Duration promised_{};
  bool was_held_ = false;
  // Another has held it since this process last did.
  bool views_are_behind_ = false;
  Call call_;
  Subscription next_step_;
  Subscription deadline_;
  Task on_released_;
};

}  // namespace berth::kube
