#include "control/jobs/packer.h"

#include <lz4.h>

#include <algorithm>

#include "base/check.h"

namespace berth::control {

struct Packer::Tables {
  LZ4_stream_t of_model;
  // A copy of that, which compressing spoils.
  LZ4_stream_t working;
};

std::string Packed::Unpack() const {
  if (!difference_) return model_ ? *model_ : "";
  std::string bytes(size_, '\0');
  const int size = LZ4_decompress_safe_usingDict(
      difference_.get(), bytes.data(), static_cast<int>(difference_size_), static_cast<int>(size_),
      model_->data(), static_cast<int>(model_->size()));
  BERTH_CHECK(size == static_cast<int>(size_));
  return bytes;
}

Packer::Packer() : tables_(std::make_unique<Tables>()) {}

Packer::~Packer() = default;

Packed Packer::Pack(std::string_view bytes) {
  Packed packed;
  int size = 0;
  if (model_) {
    // With no more room than this, it fails where it would save little.
    scratch_.resize(bytes.size() * 2 / 3);
    tables_->working = tables_->of_model;
    size = LZ4_compress_fast_continue(&tables_->working, bytes.data(), scratch_.data(),
                                      static_cast<int>(bytes.size()),
                                      static_cast<int>(scratch_.size()), 1);
  }
  if (size > 0) {
    packed.difference_ = std::make_unique_for_overwrite<char[]>(size);
    std::copy_n(scratch_.data(), size, packed.difference_.get());
    packed.difference_size_ = size;
    packed.size_ = bytes.size();
  } else {
    model_ = std::make_shared<const std::string>(bytes);
    LZ4_loadDict(&tables_->of_model, model_->data(), static_cast<int>(model_->size()));
  }
  packed.model_ = model_;
  return packed;
}

}  // namespace berth::control
