#include "shim/protocol.h"

#include <unistd.h>

namespace berth::shim {
namespace {

// Changes with the fields of Launch.
constexpr std::string_view kLaunchVersion = "launch 1";

class Encoder {
 public:
  template <typename T>
  void Field(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      Field(static_cast<uint32_t>(value.size()));
      for (const auto& element : value) Field(element);
    }
  }

  std::string Take() { return std::move(bytes_); }

 private:
  std::string bytes_{kLaunchVersion};
};

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  template <typename T>
  void Field(T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      if (!Has(sizeof value)) return;
      rest_.copy(reinterpret_cast<char*>(&value), sizeof value);
      rest_.remove_prefix(sizeof value);
    } else {
      uint32_t size = 0;
      Field(size);
      if (!Has(size)) return;
      value.resize(size);
      for (auto& element : value) Field(element);
    }
  }

  bool complete() const { return intact_ && rest_.empty(); }

 private:
  bool Has(size_t size) { return intact_ = intact_ && size <= rest_.size(); }

  std::string_view rest_;
  bool intact_ = true;
};

void Fields(auto& coder, auto& launch) {
  [&](auto&... fields) {
    (coder.Field(fields), ...);
  }(launch.command, launch.env, launch.folder, launch.umask, launch.open_files, launch.switch_user,
    launch.uid, launch.gid, launch.groups, launch.deadline_micros, launch.grace_micros,
    launch.memory_bytes, launch.cgroup);
}

}  // namespace

std::string Encode(const Launch& launch) {
  Encoder encoder;
  Fields(encoder, launch);
  return encoder.Take();
}

std::optional<Launch> DecodeLaunch(std::string_view bytes) {
  if (!bytes.starts_with(kLaunchVersion)) return std::nullopt;
  Decoder decoder(bytes.substr(kLaunchVersion.size()));
  Launch launch;
  Fields(decoder, launch);
  if (!decoder.complete()) return std::nullopt;
  return launch;
}

std::optional<Status> ReadStatus(int journal) {
  Status status;
  if (pread(journal, &status, sizeof status, 0) != sizeof status) return std::nullopt;
  status.message.back() = '\0';
  return status;
}

bool WriteStatus(int journal, const Status& status) {
  return pwrite(journal, &status, sizeof status, 0) == sizeof status;
}

}  // namespace berth::shim
