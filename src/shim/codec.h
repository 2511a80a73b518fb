#pragma once

// The binary form of what shims are told. A struct takes part through a static Fields(coder, self).

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace berth::shim {

class Encoder {
 public:
  explicit Encoder(std::string_view version) : bytes_(version) {}

  template <typename T>
  void Field(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (requires { value.size(); }) {
      Field(static_cast<uint32_t>(value.size()));
      for (const auto& element : value) Field(element);
    } else {
      T::Fields(*this, value);
    }
  }

  void operator()(const auto&... fields) { (Field(fields), ...); }
  std::string Take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  template <typename T>
  void Field(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      char byte = 0;
      Field(byte);
      value = byte != 0;
    } else if constexpr (std::is_scalar_v<T>) {
      if (!Has(sizeof value)) return;
      rest_.copy(reinterpret_cast<char*>(&value), sizeof value);
      rest_.remove_prefix(sizeof value);
    } else if constexpr (requires { value.size(); }) {
      uint32_t size = 0;
      Field(size);
      if (!Has(size)) return;
      value = T(size, typename T::value_type());
      for (auto& element : value) Field(element);
    } else {
      T::Fields(*this, value);
    }
  }

  void operator()(auto&... fields) { (Field(fields), ...); }
  bool complete() const { return intact_ && rest_.empty(); }

 private:
  bool Has(size_t size) { return intact_ = intact_ && size <= rest_.size(); }

  std::string_view rest_;
  bool intact_ = true;
};

template <typename T>
std::string Pack(const T& value) {
  Encoder encoder("");
  encoder.Field(value);
  return encoder.Take();
}

template <typename T>
std::optional<T> Unpacked(std::string_view bytes) {
  Decoder decoder(bytes);
  std::optional<T> value(std::in_place);
  decoder.Field(*value);
  if (!decoder.complete()) value.reset();
  return value;
}

}  // namespace berth::shim
