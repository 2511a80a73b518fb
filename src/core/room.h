#pragma once

// The arithmetic of one node: what is free there, and what a replica takes.

#include <array>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <set>
#include <vector>

namespace berth::core {

template <typename T, size_t kInline>
using SmallVector = boost::container::small_vector<T, kInline>;

using NodeId = uint32_t;
using ResourceId = uint32_t;
using ProductId = int32_t;

inline constexpr ResourceId kCpuId = 0;
inline constexpr ResourceId kMemoryId = 1;
inline constexpr ResourceId kPodsId = 2;
// GPUs count under this id in totals. In a Room they are devices.
inline constexpr ResourceId kGpuId = 3;
inline constexpr ProductId kNoProduct = -1;
inline constexpr int kWholeDevice = 1000;
// A node's amounts are cut to this, so that sums of them cannot overflow.
inline constexpr int64_t kMostAmount = int64_t{1} << 50;

// In a large cluster nearly every job and node is a cache miss. Asking early lets them overlap.
template <typename T>
void PrefetchAll(const T& object) {
  const auto* bytes = reinterpret_cast<const char*>(&object);
  for (size_t offset = 0; offset < sizeof(T); offset += 64) __builtin_prefetch(bytes + offset);
  __builtin_prefetch(bytes + sizeof(T) - 1);
}

// Amounts by id, which are 0 until they are changed.
class Quantities {
 public:
  int64_t operator[](size_t id) const {
    if (id < first_.size()) return first_[id];
    return id < size() ? rest_[id - first_.size()] : 0;
  }
  size_t size() const { return first_.size() + rest_.size(); }
  void Add(size_t id, int64_t amount) {
    if (id < first_.size()) {
      first_[id] += amount;
      return;
    }
    if (id >= size()) rest_.resize(id + 1 - first_.size());
    rest_[id - first_.size()] += amount;
  }

 private:
  std::array<int64_t, 4> first_{};
  std::vector<int64_t> rest_;
};

struct Need {
  ResourceId resource = 0;
  int64_t amount = 0;

  auto operator<=>(const Need&) const = default;
};

// What one replica takes.
struct Needs {
  SmallVector<Need, 3> amounts;  // positive, by ascending id, with "pods" and without GPUs
  int64_t cpu = 0;
  int64_t memory = 0;
  int devices = 0;
  int per_device = 0;

  int64_t gpu_milli() const { return int64_t{devices} * per_device; }
  bool fractional() const { return devices > 0 && per_device < kWholeDevice; }
};

struct Device {
  ProductId product = kNoProduct;
  int free = kWholeDevice;
};

using DeviceNumbers = SmallVector<uint16_t, 8>;

// What is free on a node, now or in some imagined future. Any of it may be negative.
struct Room {
  Quantities free;
  SmallVector<Device, 8> devices;

  // How many replicas fit, on devices of `product`.
  int Capacity(const Needs& needs, ProductId product) const;
  bool Fits(const Needs& needs, ProductId product) const;
  // Whether a replica fits on just these devices.
  bool FitsOn(const Needs& needs, const DeviceNumbers& numbers) const;
  // Whether more is taken than there is, of something that this replica uses.
  bool Overdrawn(const Needs& needs, const DeviceNumbers& numbers) const;
  int64_t FreeGpuMilli() const;
  // Each once, in the order of the devices.
  SmallVector<ProductId, 2> Products() const;

  // The fullest devices of `product` that hold a replica, which must fit. Among equals, those that
  // are fullest in `today` go first.
  DeviceNumbers Pick(const Needs& needs, ProductId product, const Room& today) const;
  void Take(const Needs& needs, const DeviceNumbers& numbers) { Change(needs, numbers, -1); }
  void Give(const Needs& needs, const DeviceNumbers& numbers) { Change(needs, numbers, 1); }
  // Leaves what is free both here and in `other`.
  void LowerTo(const Room& other);

 private:
  void Change(const Needs& needs, const DeviceNumbers& numbers, int sign);
};

struct Job;

// Whom relations and attachments take to be on the nodes: by default, all that hold room now.
struct Attendance {
  bool only_endless = false;
  bool without_stopping = false;
  // Those other than `applicant`.
  bool with_claimants = false;
  const Job* applicant = nullptr;
  const std::set<const Job*>* gone = nullptr;
};

// The room that a search may use on each node.
class Rooms {
 public:
  virtual ~Rooms() = default;
  // The result is good until the next call.
  virtual const Room& At(NodeId node) = 0;
  virtual Attendance attendance() const { return {}; }
};

}  // namespace berth::core
