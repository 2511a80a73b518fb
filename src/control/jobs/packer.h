#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace berth::control {

// Bytes, kept as their difference from a model that others share.
class Packed {
 public:
  std::string Unpack() const;

 private:
  friend class Packer;

  std::shared_ptr<const std::string> model_;
  // Null if the bytes are the model itself.
  std::unique_ptr<char[]> difference_;
  uint32_t difference_size_ = 0;
  uint32_t size_ = 0;
};

// Jobs come in runs that differ in little but their names and times, so most take a third of their
// size. One that is unlike the latest model becomes the next.
class Packer {
 public:
  Packer();
  ~Packer();

  Packed Pack(std::string_view bytes);

 private:
  struct Tables;

  std::shared_ptr<const std::string> model_;
  std::unique_ptr<Tables> tables_;
  std::string scratch_;
};

}  // namespace berth::control
