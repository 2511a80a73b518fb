#pragma once

// Memory for what every decision touches at random: jobs, nodes, the index and the rankings. It
// lies on huge pages, as a large cluster otherwise has more pages than a processor can keep
// translations for, and a decision spends much of its time on those.

#include <cstddef>
#include <vector>

namespace berth::core {

// Small blocks are kept for reuse, and never go back to the system.
void* TakeFromPool(size_t bytes);
void ReturnToPool(void* block, size_t bytes);

template <typename T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <typename Other>
  PoolAllocator(const PoolAllocator<Other>& /*other*/) {}  // NOLINT(google-explicit-constructor)

  T* allocate(size_t count) { return static_cast<T*>(TakeFromPool(count * sizeof(T))); }
  void deallocate(T* items, size_t count) {
    ReturnToPool(static_cast<void*>(items), count * sizeof(T));
  }
  bool operator==(const PoolAllocator&) const = default;
};

template <typename T>
using PoolVector = std::vector<T, PoolAllocator<T>>;

}  // namespace berth::core
