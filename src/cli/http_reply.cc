#include "cli/http_reply.h"

#include <charconv>

#include "base/text.h"

namespace berth::cli {
namespace {

constexpr size_t kLongestHead = 65536;
constexpr std::string_view kProtocol = "HTTP/1.";

std::unexpected<Error> NotHttp() {
  return Fail(ErrorCode::kInternal,
              "the reply is not HTTP: check the server's port, and whether it needs https://");
}

}  // namespace

Result<> HttpReply::Feed(std::string_view bytes) {
  input_ += bytes;
  std::string_view rest = input_;
  if (step_ == Step::kHead && !kProtocol.starts_with(rest.substr(0, kProtocol.size()))) {
    return NotHttp();
  }
  while (step_ != Step::kDone) {
    if (step_ == Step::kData) {
      const std::string_view data = rest.substr(0, bytes_left_);
      body_ += data;
      rest.remove_prefix(data.size());
      bytes_left_ -= data.size();
      if (bytes_left_ > 0) break;
      step_ = chunked_ ? Step::kChunkSize : Step::kDone;
      continue;
    }
    const std::string_view ending = step_ == Step::kHead ? "\r\n\r\n" : "\r\n";
    const size_t end = rest.find(ending);
    if (end == std::string_view::npos && rest.size() > kLongestHead) return NotHttp();
    if (end == std::string_view::npos) break;
    BERTH_TRY(step_ == Step::kHead ? ReadHead(rest.substr(0, end)) : ReadLine(rest.substr(0, end)));
    rest.remove_prefix(end + ending.size());
  }
  input_.erase(0, input_.size() - rest.size());
  return {};
}

std::string_view HttpReply::Header(std::string_view name) const {
  for (const std::string_view line : Split(head_, '\n')) {
    if (line.substr(0, line.find(':')) == name) return Trim(line.substr(line.find(':') + 1));
  }
  return {};
}

Result<> HttpReply::ReadHead(std::string_view head) {
  head_ = ToLower(head);
  const std::vector<std::string_view> words = Split(Trim(Split(head_, '\n')[0]), ' ');
  status_ = words.size() < 2 ? 0 : ParseNumber<int>(words[1]).value_or(0);
  if (status_ == 0) return NotHttp();
  chunked_ = Header("transfer-encoding") == "chunked";
  bytes_left_ = ParseNumber<size_t>(Header("content-length")).value_or(0);
  step_ = chunked_ ? Step::kChunkSize : Step::kData;
  return {};
}

Result<> HttpReply::ReadLine(std::string_view line) {
  if (step_ == Step::kTrailer) {
    if (line.empty()) step_ = Step::kDone;
  } else if (!line.empty()) {  // an empty one ends the chunk before
    const char* begin = std::to_address(line.begin());
    if (std::from_chars(begin, begin + line.size(), bytes_left_, 16).ec != std::errc()) {
      return NotHttp();
    }
    step_ = bytes_left_ == 0 ? Step::kTrailer : Step::kData;
  }
  return {};
}

}  // namespace berth::cli
