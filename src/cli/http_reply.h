#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace berth::cli {

// Decodes one HTTP/1.1 reply from bytes that are cut anywhere. The command has this of its own
// because loading an HTTP library takes longer than a whole `berth run`.
class HttpReply {
 public:
  Result<> Feed(std::string_view bytes);

  bool complete() const { return step_ == Step::kDone; }
  // 0 until the head is complete.
  int status() const { return status_; }
  // Both `name` and the value are in lower case. Empty if there is no such header.
  std::string_view Header(std::string_view name) const;
  bool is_protobuf() const { return Header("content-type").starts_with("application/x-protobuf"); }
  bool keeps_connection() const { return Header("connection") != "close"; }
  // What has arrived of the body. The caller may take bytes off its front.
  std::string& body() { return body_; }
  // What has arrived after a complete reply.
  const std::string& rest() const { return input_; }

 private:
  enum class Step { kHead, kData, kChunkSize, kTrailer, kDone };

  Result<> ReadHead(std::string_view head);
  Result<> ReadLine(std::string_view line);

  Step step_ = Step::kHead;
  std::string input_;
  // In lower case.
  std::string head_;
  std::string body_;
  // Of the body, or of the present chunk.
  size_t bytes_left_ = 0;
  int status_ = 0;
  bool chunked_ = false;
};

}  // namespace berth::cli
