#include "core/index.h"

namespace berth::core {

const std::array<CellSet, kCells> kCellsFrom = [] {
  std::array<CellSet, kCells> sets{};
  for (int least = 0; least < kCells; ++least) {
    for (int cell = least; cell < kCells; ++cell) {
      if (cell % kLevels >= least % kLevels) sets[least].Add(cell);
    }
  }
  return sets;
}();

void Index::Update(NodeId node, const Room* room) {
  if (node >= listings_.size()) listings_.resize(node + 1);
  Listings stale = std::move(listings_[node]);
  Listings& listings = listings_[node];
  listings.clear();
  const Spots spots = room != nullptr && room->free[kPodsId] > 0 ? SpotsOf(*room) : Spots();
  for (const Spot& spot : spots) {
    const uint32_t shelf = NumberOf(spot.shelf);
    const uint32_t number = (shelf * kCells) + spot.cell;
    const Entry entry{{std::max<int64_t>(room->free[kCpuId], 0),
                       std::max<int64_t>(room->free[kMemoryId], 0), spot.gpu_milli},
                      node};
    Cell& cell = CellAt(number);
    cell.most.RaiseTo(entry.free);
    if (const auto kept = std::ranges::find(stale, number, &Listing::cell); kept != stale.end()) {
      cell.entries[kept->position] = entry;
      listings.push_back(*kept);
      *kept = stale.back();
      stale.pop_back();
    } else {
      listings.push_back({number, static_cast<uint32_t>(cell.entries.size())});
      cell.entries.push_back(entry);
      occupied_[shelf].Add(spot.cell);
    }
  }
  for (const Listing& listing : stale) Unlist(listing);
}

uint32_t Index::NumberOf(const Shelf& shelf) {
  const size_t product = shelf.product - kNoProduct;
  const size_t place = shelf.partly_used
                           ? shelf.gpu_milli / kDeviceStep
                           : (kWholeDevice / kDeviceStep) + (shelf.gpu_milli / kHalfDevice);
  if (product >= numbers_.size()) numbers_.resize(product + 1);
  if (place >= numbers_[product].size()) numbers_[product].resize(place + 1);
  uint32_t& number = numbers_[product][place];
  if (number == 0) {
    shelves_.push_back(shelf);
    occupied_.emplace_back();
    cells_.push_back(std::make_unique<std::array<Cell, kCells>>());
    number = shelves_.size();
  }
  return number - 1;
}

void Index::Unlist(const Listing& listing) {
  Cell& cell = CellAt(listing.cell);
  if (listing.position + 1 < cell.entries.size()) {
    const Entry& moved = cell.entries[listing.position] = cell.entries.back();
    std::ranges::find(listings_[moved.node], listing.cell, &Listing::cell)->position =
        listing.position;
  }
  cell.entries.pop_back();
  if (cell.entries.empty()) {
    cell.most = {};
    occupied_[listing.cell / kCells].Remove(static_cast<int>(listing.cell % kCells));
  }
}

}  // namespace berth::core
