#include "core/room.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include "base/check.h"

namespace berth::core {
namespace {

bool HasAmounts(const Room& room, const Needs& needs) {
  return std::ranges::all_of(
      needs.amounts, [&](const Need& need) { return room.free[need.resource] >= need.amount; });
}

int DeviceCapacity(const Room& room, const Needs& needs, ProductId product) {
  int places = 0;
  for (const Device& device : room.devices) {
    if (device.product != product || device.free < needs.per_device) continue;
    places += needs.fractional() ? device.free / needs.per_device : 1;
  }
  return needs.devices == 1 ? places : places / needs.devices;
}

}  // namespace

int Room::Capacity(const Needs& needs, ProductId product) const {
  int64_t replicas =
      needs.devices > 0 ? DeviceCapacity(*this, needs, product) : std::numeric_limits<int>::max();
  if (replicas == 0 || !HasAmounts(*this, needs)) return 0;
  for (const Need& need : needs.amounts) {
    if (replicas > 1) replicas = std::min(replicas, free[need.resource] / need.amount);
  }
  return static_cast<int>(replicas);
}

bool Room::Fits(const Needs& needs, ProductId product) const {
  if (!HasAmounts(*this, needs)) return false;
  int missing = needs.devices;
  for (const Device& device : devices) {
    missing -= static_cast<int>(device.product == product && device.free >= needs.per_device);
  }
  return missing <= 0;
}

bool Room::FitsOn(const Needs& needs, const DeviceNumbers& numbers) const {
  return HasAmounts(*this, needs) && std::ranges::all_of(numbers, [&](uint16_t number) {
           return number < devices.size() && devices[number].free >= needs.per_device;
         });
}

bool Room::Overdrawn(const Needs& needs, const DeviceNumbers& numbers) const {
  return std::ranges::any_of(needs.amounts,
                             [&](const Need& need) { return free[need.resource] < 0; }) ||
         std::ranges::any_of(numbers, [&](uint16_t number) {
           return number >= devices.size() || devices[number].free < 0;
         });
}

int64_t Room::FreeGpuMilli() const {
  int64_t milli = 0;
  for (const Device& device : devices) milli += std::max(device.free, 0);
  return milli;
}

SmallVector<ProductId, 2> Room::Products() const {
  SmallVector<ProductId, 2> products;
  ProductId last = kNoProduct;
  for (const Device& device : devices) {
    if (device.product == last) continue;
    last = device.product;
    if (std::ranges::find(products, last) == products.end()) products.push_back(last);
  }
  return products;
}

DeviceNumbers Room::Pick(const Needs& needs, ProductId product, const Room& today) const {
  DeviceNumbers numbers;
  if (needs.devices == 0) return numbers;
  for (size_t number = 0; number < devices.size(); ++number) {
    if (devices[number].product == product && devices[number].free >= needs.per_device) {
      numbers.push_back(static_cast<uint16_t>(number));
    }
  }
  BERTH_CHECK(std::ssize(numbers) >= needs.devices);
  if (needs.fractional() || &today != this) {
    std::ranges::sort(numbers, {}, [&](uint16_t number) {
      return std::tuple(devices[number].free, today.devices[number].free, number);
    });
    std::sort(numbers.begin(), numbers.begin() + needs.devices);
  }
  numbers.resize(needs.devices);
  return numbers;
}

void Room::LowerTo(const Room& other) {
  for (size_t id = 0; id < free.size(); ++id) {
    free.Add(id, std::min<int64_t>(other.free[id] - free[id], 0));
  }
  for (size_t number = 0; number < std::min(devices.size(), other.devices.size()); ++number) {
    devices[number].free = std::min(devices[number].free, other.devices[number].free);
  }
}

void Room::Change(const Needs& needs, const DeviceNumbers& numbers, int sign) {
  for (const Need& need : needs.amounts) free.Add(need.resource, sign * need.amount);
  for (const uint16_t number : numbers) {
    if (number < devices.size()) devices[number].free += sign * needs.per_device;
  }
}

}  // namespace berth::core
