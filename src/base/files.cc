#include "base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <system_error>

namespace berth {

Fd& Fd::operator=(Fd&& other) noexcept {
  const Fd old(std::exchange(fd_, other.Release()));
  return *this;
}

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

std::unexpected<Error> SystemError(std::string_view action) {
  const int number = errno;
  const ErrorCode code = number == ENOENT                      ? ErrorCode::kNotFound
                         : number == EACCES || number == EPERM ? ErrorCode::kDenied
                                                               : ErrorCode::kUnavailable;
  return Fail(code, "cannot {}: {}", action, std::generic_category().message(number));
}

namespace {

bool AppendAll(int fd, std::string& bytes) {
  std::array<char, 16384> buffer;
  while (true) {
    const ssize_t size = read(fd, buffer.data(), buffer.size());
    if (size == 0) return true;
    if (size < 0 && errno != EINTR) return false;
    if (size > 0) bytes.append(buffer.data(), size);
  }
}

}  // namespace

Result<std::string> ReadAll(int fd) {
  std::string bytes;
  if (!AppendAll(fd, bytes)) return SystemError("read");
  return bytes;
}

Result<> WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = write(fd, bytes.data(), bytes.size());
    if (size < 0 && errno != EINTR) return SystemError("write");
    if (size > 0) bytes.remove_prefix(size);
  }
  return {};
}

Result<std::string> ReadFile(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  if (!file || !AppendAll(file.get(), bytes)) return SystemError("read " + path);
  return bytes;
}

Result<> ReplaceFile(const std::string& path, std::string_view bytes) {
  const std::string draft = path + ".new";
  const Fd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!file || !WriteAll(file.get(), bytes) || std::rename(draft.c_str(), path.c_str()) != 0) {
    return SystemError("write " + path);
  }
  return {};
}

Result<std::string> SiblingProgram(std::string_view name) {
  std::array<char, PATH_MAX> own;
  const ssize_t size = readlink("/proc/self/exe", own.data(), own.size());
  if (size < 0) return SystemError("find this program's folder");
  std::string path(own.data(), size);
  path.replace(path.rfind('/') + 1, std::string::npos, name);
  if (access(path.c_str(), X_OK) != 0) {
    return Fail(ErrorCode::kNotFound,
                "{} is missing: keep berth, berthd and berth-shim in one folder", path);
  }
  return path;
}

}  // namespace berth
