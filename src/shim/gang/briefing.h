#pragma once

// What a replica's shim tells srun and its like. They ask over a socket in its folder, which
// answers only the shim's own descendants.

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "shim/card.h"
#include "shim/descriptor.h"
#include "shim/gang/wire.h"
#include "shim/outcome.h"
#include "shim/words.h"

namespace berth::shim {

// Holds the path of the shim's folder.
inline constexpr const char* kGangVariable = "BERTH_GANG";

struct Briefing {
  Card card;
  uint32_t rank = 0;
  Words names;
  // What `hostname` prints on each replica. Empty in pods, where that is its label.
  Words hostnames;
  // The replica's, as CUDA knows them.
  Words gpus;
  // Numeric.
  std::string leader_address;
  // The shim's own, and the one that it started in.
  std::string folder;
  std::string start_folder;
  // The role's.
  Words command;
  // What the command starts with, or would on this replica.
  Variables env;
  // The shim, and the process that started it.
  pid_t pid = 0;
  pid_t parent = 0;

  Wire CallLeader() const;

  static void Fields(auto& coder, auto& self) {
    coder(self.card, self.rank, self.names, self.hostnames, self.gpus, self.leader_address,
          self.folder, self.start_folder, self.command, self.env, self.pid, self.parent);
  }
};

// Long enough for a replica that is short of CPU.
inline constexpr std::chrono::seconds kCallPatience(60);

Descriptor OpenBriefingRoom(const std::string& folder);
// Answers the next caller.
void Brief(int listener, const Briefing& briefing);
Outcome<Briefing> AskForBriefing();

}  // namespace berth::shim
