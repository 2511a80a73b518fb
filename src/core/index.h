#pragma once

// Files every node under its spots, and finds the best spot for a replica in a time that does not
// grow with the number of nodes.

#include <algorithm>
#include <array>
#include <bit>
#include <boost/dynamic_bitset.hpp>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/memory_pool.h"
#include "core/room.h"
#include "core/spot.h"

namespace berth::core {

using NodeSet = boost::dynamic_bitset<uint64_t>;

// Lower is better.
using Score = int64_t;
inline constexpr Score kWorstScore = std::numeric_limits<Score>::max();

// A set of one shelf's cells.
struct CellSet {
  std::array<uint64_t, kCells / 64> words{};

  constexpr void Add(int cell) { words[cell / 64] |= uint64_t{1} << (cell % 64); }
  // Adds cells of one CPU level.
  void AddRun(int first, int count) {
    words[first / 64] |= ((uint64_t{1} << count) - 1) << (first % 64);
  }
  void Remove(int cell) { words[cell / 64] &= ~(uint64_t{1} << (cell % 64)); }
  // Visits the cells that are in both sets.
  template <typename Visit>
  void ForEachIn(const CellSet& other, Visit visit) const {
    for (size_t word = 0; word < words.size(); ++word) {
      for (uint64_t bits = words[word] & other.words[word]; bits != 0; bits &= bits - 1) {
        visit((word * 64) + std::countr_zero(bits));
      }
    }
  }
  bool Meets(const CellSet& other) const {
    return ((words[0] & other.words[0]) | (words[1] & other.words[1]) |
            (words[2] & other.words[2]) | (words[3] & other.words[3])) != 0;
  }
};

// For each cell, the cells whose levels are both at least its own.
extern const std::array<CellSet, kCells> kCellsFrom;

// One shape's scores for every cell that could hold it.
struct Ranking {
  // The cells of one shelf that share a score.
  struct Grade {
    Score score = 0;
    CellSet cells;
  };
  struct Row {
    Score best = 0;
    uint64_t shelf : 22 = 0;
    uint64_t first_grade : 25 = 0;
    uint64_t grades : 9 = 0;  // best first; none if all cells score alike
    uint64_t least_cell : 8 = 0;

    bool operator<(const Row& other) const {
      return best != other.best ? best < other.best : shelf < other.shelf;
    }
  };

  PoolVector<Row> rows;  // best first
  PoolVector<Grade> grades;
  // Shelves that were empty, and are ranked only once they are not.
  PoolVector<uint32_t> put_off;
  size_t shelves_seen = 0;
  uint64_t lesson = 0;  // the scorer's, when this was made
};

struct Choice {
  NodeId node = 0;
  Shelf shelf;
  Score score = kWorstScore;
};

class Index {
 public:
  // Files the node under the spots of `room`, or under none if that is null.
  void Update(NodeId node, const Room* room, uint8_t priority);

  // Whether it knows every spot that could hold such a replica.
  static bool Knows(const Needs& needs) {
    return needs.devices == 0 || needs.per_device >= kLeastIndexed;
  }
  void Prefetch(NodeId node) const {
    if (node < listings_.size()) PrefetchAll(listings_[node]);
  }

  // Shelves are numbered as they come into use, and never leave.
  const std::vector<Shelf>& shelves() const { return shelves_; }
  bool IsEmpty(uint32_t shelf) const { return !occupied_[shelf].Meets(kCellsFrom[0]); }

  // The best spot with enough CPU, memory and GPU for which accept(node, product) holds.
  template <typename Accept>
  std::optional<Choice> Best(const Ranking& ranking, const Needs& needs, Accept accept) {
    Choice best;
    for (const Ranking::Row& row : ranking.rows) {
      if (row.best >= best.score) break;
      const CellSet& fitting = kCellsFrom[row.least_cell];
      if (!occupied_[row.shelf].Meets(fitting)) continue;
      if (row.grades == 0) SearchCells(row.shelf, fitting, row.best, needs, accept, best);
      for (const Ranking::Grade& grade :
           std::span(ranking.grades).subspan(row.first_grade, row.grades)) {
        if (grade.score >= best.score) break;
        SearchCells(row.shelf, grade.cells, grade.score, needs, accept, best);
      }
    }
    return best.score == kWorstScore ? std::nullopt : std::optional(best);
  }

  // Moves what Best chose to the spot of equal score that has the most free CPU, before rounding.
  void FindMostCpu(const Ranking& ranking, const Needs& needs,
                   const std::function<bool(NodeId, ProductId)>& accept, Choice& best) const;

  // Adds the nodes of all spots that have a product which it `accepts`, and enough CPU, memory and
  // GPU.
  void Collect(const Needs& needs, const std::function<bool(ProductId)>& accepts,
               NodeSet& nodes) const;

 private:
  struct Free {
    int64_t cpu = 0;
    int64_t memory = 0;
    int gpu_milli = 0;

    bool Covers(const Needs& needs) const {
      return cpu >= needs.cpu && memory >= needs.memory && gpu_milli >= needs.per_device;
    }
    void RaiseTo(const Free& other) {
      cpu = std::max(cpu, other.cpu);
      memory = std::max(memory, other.memory);
      gpu_milli = std::max(gpu_milli, other.gpu_milli);
    }
  };
  struct Entry {
    Free free;
    NodeId node = 0;
  };
  struct Cell {
    // No entry has more. Nodes that narrowly miss a common need pile up in a cell, and this
    // saves looking at them again.
    Free most;
    PoolVector<Entry> entries;
  };
  struct Listing {
    uint32_t cell = 0;  // counted across shelves
    uint32_t position = 0;
  };
  using Listings = SmallVector<Listing, 5>;

  template <typename Accept>
  void SearchCells(uint32_t shelf, const CellSet& cells, Score score, const Needs& needs,
                   Accept& accept, Choice& best) {
    for (size_t word = 0; word < cells.words.size(); ++word) {
      uint64_t bits = cells.words[word] & occupied_[shelf].words[word];
      for (; bits != 0; bits &= bits - 1) {
        Cell& cell = cells_[shelf][(word * 64) + std::countr_zero(bits)];
        if (!cell.most.Covers(needs)) continue;
        Free most;
        for (auto entry = cell.entries.rbegin(); entry != cell.entries.rend(); ++entry) {
          if (entry->free.Covers(needs) && accept(entry->node, shelves_[shelf].product)) {
            best = {entry->node, shelves_[shelf], score};
            return;
          }
          most.RaiseTo(entry->free);
        }
        cell.most = most;
      }
    }
  }

  uint32_t NumberOf(const Shelf& shelf);
  Cell& CellAt(uint32_t cell) { return cells_[cell / kCells][cell % kCells]; }
  void Unlist(const Listing& listing);

  std::vector<Shelf> shelves_;
  PoolVector<CellSet> occupied_;
  std::vector<PoolVector<Cell>> cells_;  // by shelf
  // By priority, product and then the shelf's GPUs: its number plus 1, or 0.
  SmallVector<std::vector<std::vector<uint32_t>>, 1> numbers_;
  PoolVector<Listings> listings_;
};

}  // namespace berth::core
