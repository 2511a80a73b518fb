#pragma once

// What `berth-shim gang` is told of its role and its job. It is the same for all the role's
// replicas, and holds their secret, so it travels in a file.

#include <cstdint>
#include <string>

#include "shim/words.h"

namespace berth::shim {

// In a container: a folder that the shim may write in, and that holds its commands.
inline constexpr const char* kGangFolder = "/berth/gang";

struct Card {
  // Changes with the fields.
  static constexpr uint32_t kVersion = 1;

  uint32_t version = kVersion;
  std::string secret;
  // The role's name.
  std::string role;
  // As in BERTH_HOSTS.
  Words hosts;
  // Where replica 0 listens.
  uint32_t port = 0;
  // Each replica's, in whole ones.
  uint32_t cpus = 1;
  uint32_t gpus = 0;
  int64_t grace_micros = 0;
  // There a stop reaches only the first process, which has to pass it on.
  bool in_pod = false;
  // Each replica starts in its own copy of a synced folder.
  bool synced = false;

  uint64_t job = 0;
  uint32_t attempt = 0;
  // 0 unless the job is an index of that array.
  uint64_t array = 0;
  uint32_t index = 0;
  std::string name;
  std::string owner;
  std::string queue;
  // Since 1970. The end is 0 without a time limit.
  int64_t start_seconds = 0;
  int64_t end_seconds = 0;
  // Empty: the one that the replica starts in.
  std::string submit_folder;

  // The rest is as in a v1.Slurm, with 0 for what is not stated.
  bool slurm = false;
  std::string script;
  uint32_t tasks = 0;
  uint32_t tasks_per_node = 0;
  uint32_t cpus_per_task = 0;
  uint32_t gpus_per_task = 0;
  std::string output;
  std::string error;
  bool append = false;
  bool warn_script = false;
  bool requeue = false;
  // What replica 0 exits with after `scontrol requeue`.
  int32_t requeue_code = 0;

  uint32_t replicas() const { return hosts.size(); }

  static void Fields(auto& coder, auto& self) {
    coder(self.version, self.secret, self.role, self.hosts, self.port, self.cpus, self.gpus,
          self.grace_micros, self.in_pod, self.synced, self.job, self.attempt, self.array,
          self.index, self.name, self.owner, self.queue, self.start_seconds, self.end_seconds,
          self.submit_folder, self.slurm, self.script, self.tasks, self.tasks_per_node,
          self.cpus_per_task, self.gpus_per_task, self.output, self.error, self.append,
          self.warn_script, self.requeue, self.requeue_code);
  }
};

}  // namespace berth::shim
