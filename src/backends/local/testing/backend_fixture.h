#pragma once

// The local backend with the real shim, and a controller's side of the talk.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>
#include <map>

#include "backends/local/local_backend.h"
#include "backends/local/machine.h"
#include "backends/local/testing/scratch_folder.h"
#include "base/text.h"

namespace berth::backends::local {

using internal::Ended;
using std::chrono::milliseconds;
using std::chrono::seconds;
using testing::HasSubstr;

inline int64_t MicrosFromNow(Duration delay) {
  return (WallClock() + delay).time_since_epoch().count();
}

class LocalBackendTest : public testing::Test {
 protected:
  struct Seen {
    std::string out;
    std::string cursor;
    std::optional<internal::Started> started;
    bool ready = false;
    std::optional<Ended> ended;
  };

  LocalBackendTest() { Restart(); }

  void Restart(const std::string& shim = *SiblingProgram("../berth-shim")) {
    backend_.reset();
    seen_.clear();
    backend_ = *OpenLocalBackend(loop_, {replicas_, shim, uploads_, place_, accounts_});
    backend_->Connect([this](const internal::Event& event) { Record(event); });
  }

  virtual void Record(const internal::Event& event) {
    if (event.has_output()) {
      Seen& seen = seen_[event.output().replica()];
      EXPECT_FALSE(seen.ended);
      seen.out += event.output().data();
      seen.cursor = event.output().cursor();
      loop_.Post([this, saves = saving_, replica = event.output().replica()] {
        if (saves && backend_) Save(replica);
      });
    } else if (event.has_started()) {
      seen_[event.started().replica()].started = event.started();
    } else if (event.has_ready()) {
      seen_[event.ready().replica()].ready = true;
    } else if (event.has_ended()) {
      EXPECT_FALSE(std::exchange(seen_[event.ended().replica()].ended, event.ended()));
    }
  }

  void Describe(const std::string& script, int replicas = 1) {
    start_.mutable_key()->set_job(1);
    start_.set_start_micros(MicrosFromNow({}));
    start_.set_grace_micros(100'000);
    start_.mutable_submitter()->set_workdir(folder_.path());
    v1::Role& role = *start_.add_roles()->mutable_spec();
    role.set_name("main");
    role.set_replicas(replicas);
    for (const char* word : {"sh", "-c", script.c_str()}) role.add_command(word);
    for (int rank = 0; rank < replicas; ++rank) {
      internal::Start::Replica& replica = *start_.add_replicas();
      replica.set_rank(rank);
      replica.set_node(FindMachine().name);
    }
  }

  void Send(const auto& fill) {
    internal::Command command;
    fill(command);
    backend_->Send(command);
  }

  void Start() {
    Send([&](auto& command) { *command.mutable_start() = start_; });
  }

  void Resume() {
    start_.set_resumed(true);
    Start();
  }

  void Stop() {
    Send([&](auto& command) { *command.mutable_stop()->mutable_key() = start_.key(); });
  }

  void Forget() {
    Send([&](auto& command) { *command.mutable_forget() = start_.key(); });
  }

  v1::Role& Role() { return *start_.mutable_roles(0)->mutable_spec(); }

  // Lets the job's owner be someone else, as on a shared server.
  void Share() {
    chmod(folder_.path().c_str(), 0711);
    start_.set_uid(65534);
  }

  void Save(uint32_t replica) {
    Send([&](auto& command) {
      internal::OutputSaved& saved = *command.mutable_output_saved();
      *saved.mutable_key() = start_.key();
      saved.set_replica(replica);
      saved.set_cursor(seen_[replica].cursor);
    });
  }

  void RunFor(Duration duration) {
    const Subscription timer = loop_.After(duration, [this] { loop_.Stop(); });
    loop_.Run();
  }

  void RunUntil(const std::function<bool()>& condition) {
    const Time deadline = WallClock() + seconds(60);
    while (!condition() && WallClock() < deadline) RunFor(milliseconds(2));
    ASSERT_TRUE(condition());
  }

  Ended End(uint32_t replica = 0) {
    RunUntil([&] { return seen_[replica].ended.has_value(); });
    return seen_[replica].ended.value_or(Ended());
  }

  std::string FirstLine(uint32_t replica = 0) {
    RunUntil([&] { return seen_[replica].out.contains('\n'); });
    return std::string(Split(seen_[replica].out, '\n')[0]);
  }

  int64_t DiskBytes() const {
    int64_t bytes = 0;
    for (const auto& entry : std::filesystem::directory_iterator(replicas_)) {
      struct stat file{};
      if (stat(entry.path().c_str(), &file) == 0) bytes += file.st_blocks * 512;
    }
    return bytes;
  }

  static bool Runs(const std::string& pid) {
    return !ReadFile("/proc/" + pid + "/cmdline").value_or("").empty();
  }

  const ScratchFolder folder_;
  const std::string replicas_ = folder_.path() + "/replicas";
  const std::string uploads_ = folder_.path() + "/uploads";
  // For the next Restart.
  LocalOptions::Place place_ = LocalOptions::Place::kServer;
  internal::Site::Accounts accounts_ = internal::Site::PRIVATE;
  net::EventLoop loop_;
  std::unique_ptr<control::Backend> backend_;
  internal::Start start_;
  std::map<uint32_t, Seen> seen_;
  bool saving_ = true;
};

}  // namespace berth::backends::local
