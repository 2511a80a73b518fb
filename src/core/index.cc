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
  Listings& listings = listings_[node];
  for (const Listing& listing : listings) PrefetchAll(CellAt(listing.cell));
  const Spots spots =
      room != nullptr && room->free[kPodsId] > 0 ? SpotsOf(*room, kLeastIndexed) : Spots();
  for (const Listing& listing : listings) {
    const std::vector<Entry>& entries = CellAt(listing.cell).entries;
    __builtin_prefetch(&entries[listing.position]);
    __builtin_prefetch(&entries.back());
  }
  // The listings before this one are current, and the rest are stale.
  size_t current = 0;
  for (const Spot& spot : spots) {
    const uint32_t shelf = NumberOf(spot.shelf);
    const uint32_t number = (shelf * kCells) + spot.cell;
    const Entry entry{{std::max<int64_t>(room->free[kCpuId], 0),
                       std::max<int64_t>(room->free[kMemoryId], 0), spot.gpu_milli},
                      node};
    Cell& cell = CellAt(number);
    cell.most.RaiseTo(entry.free);
    auto listing = std::ranges::find(listings, number, &Listing::cell);
    if (listing != listings.end()) {
      cell.entries[listing->position] = entry;
    } else {
      listing = listings.insert(listing, {number, static_cast<uint32_t>(cell.entries.size())});
      cell.entries.push_back(entry);
      occupied_[shelf].Add(spot.cell);
    }
    std::swap(*listing, listings[current++]);
  }
  for (; listings.size() > current; listings.pop_back()) Unlist(listings.back());
}

void Index::Collect(const Needs& needs, const std::function<bool(ProductId)>& accepts,
                    NodeSet& nodes) const {
  for (size_t number = 0; number < shelves_.size(); ++number) {
    const Shelf& shelf = shelves_[number];
    if (!Serves(shelf, needs) || !occupied_[number].Meets(kCellsFrom[0]) || !accepts(shelf.product))
      continue;
    for (size_t word = 0; word < kCells / 64; ++word) {
      for (uint64_t bits = occupied_[number].words[word]; bits != 0; bits &= bits - 1) {
        const Cell& cell = (*cells_[number])[(word * 64) + std::countr_zero(bits)];
        if (!cell.most.Covers(needs)) continue;
        for (const Entry& entry : cell.entries) {
          if (entry.free.Covers(needs)) nodes.set(entry.node);
        }
      }
    }
  }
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
