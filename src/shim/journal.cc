#include "shim/journal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace berth::shim {
namespace {

// Only whole blocks can be given back.
constexpr int64_t kBlockSize = 4096;

}  // namespace

std::optional<Journal> Journal::Claim(int fd) {
  // Where the file system has no locks, the server's own lock and the listener still leave one.
  if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return std::nullopt;
  std::optional<Status> status = ReadStatus(fd);
  if (!status || status->claimed != 0) return std::nullopt;
  status->claimed = 1;
  if (!WriteStatus(fd, *status)) return std::nullopt;
  return Journal(fd, *status);
}

void Journal::RecordStart(int64_t micros) {
  status_.start_micros = micros;
  WriteStatus(fd_, status_);
}

void Journal::RecordReady() {
  status_.ready = 1;
  WriteStatus(fd_, status_);
}

void Journal::RecordEnd(int64_t micros, Cause cause, int exit_code, int signal,
                        const std::string& message) {
  status_.end_micros = micros;
  status_.cause = cause;
  status_.exit_code = exit_code;
  status_.signal = signal;
  message.copy(status_.message.data(), status_.message.size() - 1);
  WriteStatus(fd_, status_);
}

void Journal::Append(uint32_t stream, std::string_view output) {
  while (!output.empty()) {
    const std::string_view piece = output.substr(0, kMaxFrameSize);
    const Frame frame{stream, static_cast<uint32_t>(piece.size())};
    unwritten_.append(reinterpret_cast<const char*>(&frame), sizeof frame).append(piece);
    output.remove_prefix(piece.size());
  }
  Flush();
}

bool Journal::Flush() {
  while (stuck()) {
    const ssize_t size = pwrite(fd_, unwritten_.data(), unwritten_.size(), end_);
    if (size <= 0) {
      write_error_ = errno;
      return false;
    }
    end_ += size;
    unwritten_.erase(0, size);
  }
  return true;
}

bool Journal::DiskHasRoom() const {
  struct statvfs disk{};
  return fstatvfs(fd_, &disk) != 0 || disk.f_bavail >= disk.f_blocks / 10;
}

void Journal::Release(int64_t offset) {
  const int64_t from = std::max(saved_ / kBlockSize * kBlockSize, kBlockSize);
  const int64_t to = offset / kBlockSize * kBlockSize;
  if (to > from) {
    status_.released_offset = offset;
    WriteStatus(fd_, status_);
    fallocate(fd_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, from, to - from);
  }
  saved_ = std::max(saved_, offset);
}

}  // namespace berth::shim
