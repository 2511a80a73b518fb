#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace berth::control {

// Each may do all that the ones before it may.
enum class Role {
  kViewer,    // reads jobs, nodes and queues
  kUser,      // submits jobs, and acts on and reads the output of their own
  kOperator,  // acts on anyone's jobs, on tokens and on the server
};

// Whom a request comes from.
struct Principal {
  std::string name;
  Role role = Role::kViewer;
  // Their account on the server's machine, if they have one.
  std::optional<uint32_t> uid;

  bool MayActFor(const std::string& owner) const {
    return role == Role::kOperator || name == owner;
  }
};

}  // namespace berth::control
