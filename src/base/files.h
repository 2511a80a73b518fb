#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace berth {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.Release()) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

// "cannot `action`: No such file or directory", from errno.
std::unexpected<Error> SystemError(std::string_view action);

Result<std::string> ReadAll(int fd);
Result<> WriteAll(int fd, std::string_view bytes);
Result<std::string> ReadFile(const std::string& path);
// Readers see the old content or the new, never a part. Only the owner may read the file.
Result<> ReplaceFile(const std::string& path, std::string_view bytes);

// The path of the program `name` in the running program's folder.
Result<std::string> SiblingProgram(std::string_view name);

}  // namespace berth
