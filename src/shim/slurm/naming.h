#pragma once

// What a script finds its nodes, its job and its files called.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "shim/card.h"
#include "shim/words.h"

namespace berth::shim {

// As in "main-2".
std::string ReplicaLabel(const Card& card, uint32_t rank);
// A name for each replica, all different, by which the others reach it. `resolv_conf` is the
// content of that file, which decides whether a pod's bare name will do.
Words NodeNames(const Card& card, std::string_view resolv_conf);
// What `hostname` prints here.
std::string OwnHostname();
// The rank that has `name` among `names`, as its label, as its host or among `hostnames`, which may
// be empty. What `hostname` prints here stands for `own_rank`.
std::optional<uint32_t> FindNode(const Card& card, const Words& names, const Words& hostnames,
                                 std::string_view name, uint32_t own_rank);

// Adds what Slurm gives a batch script. `gpus` are the replica's, as CUDA knows them.
void AddJobVariables(const Card& card, const Words& names, uint32_t rank, const Words& gpus,
                     Variables& env);

// Whose output a file is for.
struct Writer {
  std::string_view node;
  // Nothing for the script.
  std::optional<uint32_t> step;
  uint32_t node_id = 0;
  uint32_t task = 0;
};

// Fills in %j and the like.
std::string ExpandFileName(std::string_view pattern, const Card& card, const Writer& writer);

}  // namespace berth::shim
