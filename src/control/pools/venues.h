#pragma once

// Which nodes may take which jobs, as far as their pool and their site go.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "berth/internal/records.pb.h"
#include "control/pool_rules.h"
#include "core/request.h"

namespace berth::control {

// The nodes of one pool whose sites run the same jobs.
struct Venue {
  std::string pool;
  internal::Site::Kind kind = internal::Site::MACHINE;
  bool own = false;
  bool runs_images = false;
  bool shares_gpus = true;
  // Of an agent's machine.
  internal::Site::Accounts accounts = internal::Site::SINGLE_USER;
  std::string user;
  // The agent of a cluster, since each may refuse what another takes.
  std::string cluster;

  // As a core::Node has it.
  std::string Name() const;
  bool is_cluster() const { return kind == internal::Site::CLUSTER; }
  bool operator==(const Venue&) const = default;
};

// Why a venue does not take a job.
struct Bar {
  // In the order in which they are checked, so a later one is a nearer miss.
  enum class Stage : uint8_t { kElsewhere, kPool, kSite, kAccount };

  Stage stage = Stage::kElsewhere;
  // The role's field that is at fault, if one is.
  std::string field;
  // What the pool or the server does: "takes only preemptible jobs". For kElsewhere, where the job
  // must run instead.
  std::string cause;
  std::string remedy;
};

// The pools, and every venue that has had or may get nodes.
class Venues {
 public:
  Venues() = default;
  Venues(std::vector<PoolRules> pools, bool configured)
      : pools_(std::move(pools)), plain_(!configured) {}

  void Add(const Venue& venue);
  bool Has(const Venue& venue) const { return venues_.contains(venue.Name()); }
  // True only if every job has the same bars under both.
  bool BarsLike(const Venues& other) const;
  // There are neither pools nor agents, so messages need not speak of them.
  bool plain() const { return plain_; }

  // By the pool's own rules.
  std::optional<Bar> FindBar(const std::string& pool, const internal::JobDefinition& job) const;
  // By those and the site's, for one role. The job must have that role's GPUs in its `roles`.
  std::optional<Bar> FindBar(const Venue& venue, const internal::JobDefinition& job,
                             int role) const;
  // Whether it takes every role.
  bool Takes(const Venue& venue, const internal::JobDefinition& job) const;

  // Each keeps a request off some venues. These two, off those that do not take the job.
  void Confine(const internal::JobDefinition& job, int role, core::Role& request) const;
  void Confine(const internal::JobDefinition& job, core::Request& request) const;
  void KeepTo(const std::function<bool(const Venue&)>& wanted, core::Request& request) const;
  // Off one that has refused it. The empty name stands for the server's own.
  void KeepOffCluster(const std::string& cluster, core::Request& request) const;
  // For a worker's pod, with one role. It holds all kinds of jobs, so it stays out of the pools
  // that take only some, unless it selects their nodes.
  void KeepToWorkerHosts(core::Request& request) const;

 private:
  std::vector<PoolRules> pools_;
  std::map<std::string, Venue> venues_;  // by name
  bool plain_ = true;
};

}  // namespace berth::control
