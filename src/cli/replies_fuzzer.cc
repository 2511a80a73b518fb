// Any bytes, read as a server's reply, give the same result wherever they are cut. They are also
// read as a .gitignore.

#include "base/check.h"
#include "base/text.h"
#include "cli/frames.h"
#include "cli/http_reply.h"
#include "cli/ignore_rules.h"

namespace berth::cli {
namespace {

std::string ReadReply(std::string_view bytes, size_t piece) {
  HttpReply reply;
  for (size_t at = 0; at < bytes.size(); at += piece) {
    if (!reply.Feed(bytes.substr(at, piece))) return "refused";
  }
  return fmt::format("{} {} {}", reply.status(), reply.complete(), reply.body());
}

std::string ReadFrames(std::string_view bytes, size_t piece) {
  FrameReader reader;
  std::string seen;
  for (size_t at = 0; at < bytes.size(); at += piece) {
    reader.Feed(bytes.substr(at, piece));
    while (true) {
      const Result<std::optional<Frame>> frame = reader.Take();
      if (!frame) return seen + "refused";
      if (!*frame) break;
      seen += fmt::format("{}:{};", static_cast<int>((*frame)->opcode), (*frame)->bytes);
    }
  }
  return seen;
}

void Read(std::string_view bytes) {
  const size_t piece = 1 + (bytes.size() % 7);
  BERTH_CHECK(ReadReply(bytes, piece) == ReadReply(bytes, bytes.size()));
  BERTH_CHECK(ReadFrames(bytes, piece) == ReadFrames(bytes, bytes.size()));

  const std::string_view path = Split(bytes, '\n').back().substr(0, 256);
  if (path.empty() || path.ends_with('/')) return;
  std::ignore = IgnoreRules(bytes).Ignores(path, bytes.size() % 2 == 0);
}

}  // namespace
}  // namespace berth::cli

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  berth::cli::Read({reinterpret_cast<const char*>(data), size});
  return 0;
}
