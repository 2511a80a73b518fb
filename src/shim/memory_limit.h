#pragma once

#include <cstdint>
#include <string>

namespace berth::shim {

// Limits the memory of this process's descendants: with a cgroup (v1 or v2) if `cgroup` can be
// made, and otherwise by measuring them whenever Exceeded is called.
class MemoryLimit {
 public:
  // 0 bytes: no limit.
  MemoryLimit(int64_t bytes, const std::string& cgroup);
  MemoryLimit(const MemoryLimit&) = delete;
  ~MemoryLimit();

  // Called in the child, before it drops its privileges.
  void Enter() const;
  bool Exceeded() const;

 private:
  int64_t bytes_;
  // Empty without one.
  std::string cgroup_;
  std::string events_;
};

}  // namespace berth::shim
