#include "core/memory_pool.h"

#include <sys/mman.h>

#include <array>
#include <bit>
#include <cstdint>
#include <new>
#include <span>

#include "base/check.h"

namespace berth::core {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kPooled = false;  // so that the sanitizer sees each block
#else
constexpr bool kPooled = true;
#endif

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;
// MADV_COLLAPSE, which older C libraries do not name.
constexpr int kCollapse = 25;
// Sizes go up by cache lines to the first of these, and then double up to the second.
constexpr size_t kLargestExact = 1024;
constexpr size_t kLargestKept = kHugePage / 4;

constexpr size_t RoundUp(size_t bytes, size_t step) { return (bytes + step - 1) / step * step; }

constexpr size_t ClassOf(size_t bytes) {
  if (bytes <= kLargestExact) return RoundUp(bytes, kCacheLine) / kCacheLine;
  return (kLargestExact / kCacheLine) + std::bit_width((bytes - 1) / kLargestExact);
}

struct FreeBlock {
  FreeBlock* next;
};

// Pages outlive the thread that took them, so a block may be returned on any other.
struct Blocks {
  std::array<FreeBlock*, ClassOf(kLargestKept) + 1> free{};
  std::span<std::byte> unused;
  bool is_first = false;
};

constinit thread_local Blocks blocks;

// Not from the allocator, which would keep what a growing vector leaves behind.
std::span<std::byte> TakePages(size_t bytes, bool huge = true) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  BERTH_CHECK(pages != MAP_FAILED);
  // Where the system has no huge pages, or the block spans none, ordinary pages serve.
  if (huge) madvise(pages, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(pages), bytes};
}

// The first pages become huge only once they are full, so that a small server pays for no more than
// it uses.
void* Carve(size_t bytes) {
  if (blocks.unused.size() < bytes) {
    blocks.is_first = blocks.unused.data() == nullptr;
    blocks.unused = TakePages(4 * kHugePage, !blocks.is_first);
  }
  std::byte* block = blocks.unused.data();
  blocks.unused = blocks.unused.subspan(bytes);
  const size_t into_page = reinterpret_cast<uintptr_t>(block) % kHugePage;
  const size_t used = (4 * kHugePage) - blocks.unused.size() - bytes;
  if (blocks.is_first && into_page + bytes >= kHugePage && into_page <= used) {
    madvise(block - into_page, kHugePage, kCollapse);
  }
  return block;
}

}  // namespace

void* TakeFromPool(size_t bytes) {
  if (!kPooled || bytes == 0) return ::operator new(bytes);
  if (bytes > kLargestKept) return TakePages(bytes).data();
  if (FreeBlock*& first = blocks.free[ClassOf(bytes)]; first != nullptr) {
    FreeBlock* block = first;
    first = block->next;
    return block;
  }
  bytes = bytes <= kLargestExact ? RoundUp(bytes, kCacheLine) : std::bit_ceil(bytes);
  return Carve(bytes);
}

void ReturnToPool(void* block, size_t bytes) {
  if (!kPooled || bytes == 0) {
    ::operator delete(block);
  } else if (bytes > kLargestKept) {
    munmap(block, bytes);
  } else {
    FreeBlock*& first = blocks.free[ClassOf(bytes)];
    first = new (block) FreeBlock{first};
  }
}

}  // namespace berth::core
