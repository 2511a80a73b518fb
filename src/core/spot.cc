#include "core/spot.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace berth::core {
namespace {

// Three levels double an amount twice.
constexpr double kDoublingsPerLevel = 2.0 / 3;
// Where level 1 begins, for each thousandth of a GPU: half a CPU, and 1.5 GiB.
constexpr std::array<double, 2> kFirstStep = {0.5, 1.5 * (1 << 30) / kWholeDevice};

double Unit(Axis axis, const Shelf& shelf) {
  return kFirstStep[static_cast<size_t>(axis)] * std::max(shelf.gpu_milli, kWholeDevice);
}

const std::array<double, kLevels> kFloors = [] {
  std::array<double, kLevels> floors{};
  for (int level = 0; level < kLevels; ++level) {
    floors[level] = std::exp2((level - 1) * kDoublingsPerLevel);
  }
  return floors;
}();

int CellFor(const Room& room, const Shelf& shelf) {
  return CellOf(LevelOf(Axis::kCpu, room.free[kCpuId], shelf),
                LevelOf(Axis::kMemory, room.free[kMemoryId], shelf));
}

void AddPartlyUsed(const Device& device, int cell, Spots& spots) {
  const int rounded = device.free - (device.free % kDeviceStep);
  for (Spot& spot : spots) {
    if (spot.shelf.partly_used && spot.shelf.gpu_milli == rounded &&
        spot.shelf.product == device.product) {
      spot.gpu_milli = std::max(spot.gpu_milli, device.free);
      return;
    }
  }
  spots.push_back({{device.product, rounded, true}, cell, device.free});
}

}  // namespace

int LevelOf(Axis axis, int64_t amount, const Shelf& shelf) {
  const double ratio = static_cast<double>(amount) / Unit(axis, shelf);
  if (ratio < 1) return 0;
  // The exponent of the cube is three times the logarithm, rounded down.
  const int thirds = static_cast<int>(std::bit_cast<uint64_t>(ratio * ratio * ratio) >> 52) - 1023;
  return std::min(1 + (thirds / 2), kLevels - 1);
}

double FloorOfLevel(Axis axis, int level, const Shelf& shelf) {
  return kFloors[level] * Unit(axis, shelf);
}

Spots SpotsOf(const Room& room, int least_free) {
  Spots spots;
  const int device_cell = CellFor(room, Shelf{});
  if (room.devices.empty()) spots.push_back({Shelf{}, device_cell, 0});
  for (const ProductId product : room.Products()) {
    int unused = 0;
    int leftovers = 0;
    for (const Device& device : room.devices) {
      if (device.product != product || device.free <= 0) continue;
      (device.free == kWholeDevice ? unused : leftovers) += device.free;
      if (device.free < kWholeDevice && device.free >= least_free)
        AddPartlyUsed(device, device_cell, spots);
    }
    const Shelf shelf{product, unused + (leftovers >= kHalfDevice ? kHalfDevice : 0), false};
    spots.push_back({shelf, CellFor(room, shelf), shelf.gpu_milli});
  }
  return spots;
}

bool Serves(const Shelf& shelf, const Needs& needs) {
  if (!shelf.partly_used) return shelf.gpu_milli / kWholeDevice >= needs.devices;
  return needs.fractional() && shelf.gpu_milli + kDeviceStep > needs.per_device;
}

}  // namespace berth::core
