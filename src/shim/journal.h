#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "shim/protocol.h"

namespace berth::shim {

// The writing end of a replica's journal.
class Journal {
 public:
  // Nothing if another shim has, or ever had, this replica.
  static std::optional<Journal> Claim(int fd);

  uint64_t tag() const { return status_.tag; }
  void RecordStart(int64_t micros);
  void RecordReady();
  // Written with the end.
  void NoteContainerRemoved() { status_.container = 0; }
  void RecordEnd(int64_t micros, Cause cause, int exit_code, int signal,
                 const std::string& message);

  void Append(uint32_t stream, std::string_view output);
  // Output that could not be written, as on a full disk, is kept. Add no more until Flush works.
  bool stuck() const { return !unwritten_.empty(); }
  bool Flush();
  int write_error() const { return write_error_; }

  // Gives the disk space before `offset` back.
  void Release(int64_t offset);
  // Whether the disk is less than nine tenths full.
  bool DiskHasRoom() const;
  int64_t unsaved_bytes() const { return end_ - saved_; }

 private:
  Journal(int fd, const Status& status) : fd_(fd), status_(status) {}

  int fd_;
  Status status_;
  int64_t end_ = kFirstFrame;
  int64_t saved_ = kFirstFrame;
  std::string unwritten_;
  int write_error_ = 0;
};

}  // namespace berth::shim
