#pragma once

#include <boost/container_hash/hash.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/memory_pool.h"

namespace berth::core {

struct TextHash {
  using is_transparent = void;
  size_t operator()(std::string_view text) const { return boost::hash<std::string_view>()(text); }
};

// The order of these maps never decides anything.
template <typename Key, typename Value>
using HashMap = boost::unordered_flat_map<Key, Value, boost::hash<Key>, std::equal_to<Key>,
                                          PoolAllocator<std::pair<const Key, Value>>>;
template <typename Value>
using TextMap = boost::unordered_flat_map<std::string, Value, TextHash, std::equal_to<>>;

// Numbers names from 0, in the order in which they are first seen.
class Names {
 public:
  uint32_t Intern(std::string_view name) {
    if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
    names_.emplace_back(name);
    return ids_.emplace(name, names_.size() - 1).first->second;
  }
  // Takes an id that Intern never gives out.
  void AddUnlisted(std::string_view name) { names_.emplace_back(name); }
  const std::string& operator[](size_t id) const { return names_[id]; }
  size_t size() const { return names_.size(); }

 private:
  TextMap<uint32_t> ids_;
  std::vector<std::string> names_;
};

}  // namespace berth::core
