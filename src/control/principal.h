#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"

namespace berth::control {

// Each may do all that the ones before it may.
enum class Role {
  kAgent,     // carries a backend, which no other role may, and does nothing else
  kViewer,    // reads jobs, nodes and queues
  kUser,      // submits jobs, and acts on and reads the output of their own
  kOperator,  // acts on anyone's jobs and, if of the whole server, on its nodes and tokens
};

// The roles of a caller who does not have the same one everywhere.
struct Scope {
  // On the server itself, and so at least in every queue.
  std::optional<Role> server;
  // With the queues below those that were granted.
  std::map<std::string, Role> queues;

  bool operator==(const Scope& other) const = default;
};

// Whom a request comes from.
struct Principal {
  std::string name;
  // The highest that they have anywhere.
  Role role = Role::kViewer;
  // Their account on the server's machine, if they have one.
  std::optional<uint32_t> uid;
  // Set if a bridge acts in their name.
  std::string bridge;
  // For an agent: the id of the token that it came with.
  std::string token;
  // Their jobs run nothing, and hold room on the server's own cluster for pods that others bind.
  bool room_only = false;
  // Null if `role` holds on the whole server.
  std::shared_ptr<const Scope> scope;
  // How they proved who they are, and from where, as the audit trail has it.
  std::string via;
  std::string address;
  // When that proof runs out.
  std::optional<Time> expiry;

  bool HasOnServer(Role least) const {
    return scope ? scope->server && *scope->server >= least : role >= least;
  }
  bool HasIn(const std::string& queue, Role least) const {
    if (HasOnServer(least)) return true;
    if (!scope) return false;
    const auto found = scope->queues.find(queue);
    return found != scope->queues.end() && found->second >= least;
  }
  // Unset: all of them.
  std::optional<std::vector<std::string>> QueuesWith(Role least) const {
    if (HasOnServer(least)) return std::nullopt;
    std::vector<std::string> names;
    if (!scope) return names;
    for (const auto& [queue, held] : scope->queues) {
      if (held >= least) names.push_back(queue);
    }
    return names;
  }

  bool Sees(const std::string& queue) const { return HasIn(queue, Role::kViewer); }
  bool SeesAll() const { return HasOnServer(Role::kViewer); }
  // Whether they may change a job, and read what it runs and what it wrote.
  bool MayActFor(const std::string& owner, const std::string& queue) const {
    return HasIn(queue, name == owner ? Role::kUser : Role::kOperator);
  }
};

}  // namespace berth::control
