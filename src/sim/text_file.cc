#include "sim/text_file.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/check.h"
#include "base/encoding.h"
#include "base/files.h"
#include "base/text.h"

namespace berth::sim {
namespace {

constexpr std::string_view kGzipMark = "\x1f\x8b";
constexpr std::string_view kZipMark = "PK\x03\x04";
constexpr int kGzipWindowBits = 16 + MAX_WBITS;
constexpr size_t kChunkBytes = size_t{64} * 1024;

// Reads every member, as gzip itself does with files that were joined.
Result<std::string> Gunzip(std::string_view packed) {
  z_stream stream{};
  BERTH_CHECK(inflateInit2(&stream, kGzipWindowBits) == Z_OK);
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> cleanup(&stream, inflateEnd);
  std::string bytes;
  std::array<Bytef, kChunkBytes> chunk;
  while (true) {
    const size_t offered = std::min(packed.size(), kChunkBytes);
    stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
    stream.avail_in = offered;
    stream.next_out = chunk.data();
    stream.avail_out = chunk.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    packed.remove_prefix(offered - stream.avail_in);
    bytes.append(reinterpret_cast<const char*>(chunk.data()), chunk.size() - stream.avail_out);
    if (status == Z_STREAM_END) {
      if (packed.find_first_not_of('\0') == std::string_view::npos) return bytes;
      inflateReset(&stream);
    } else if (status != Z_OK) {
      return Invalid("the gzip data is {}: get the file again",
                     status == Z_BUF_ERROR ? "cut short" : "damaged");
    }
  }
}

std::string FromLatin1(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) AppendUtf8(byte, text);
  return text;
}

std::string WithUnixLineEnds(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_return = text[at] == '\r';
    if (is_return && text.substr(at + 1).starts_with('\n')) continue;
    plain += is_return ? '\n' : text[at];
  }
  return plain;
}

Result<std::string> ToText(std::string bytes) {
  if (bytes.starts_with(kGzipMark)) {
    BERTH_ASSIGN(bytes, Gunzip(bytes));
  }
  if (bytes.starts_with(kZipMark)) {
    return Invalid("this is a workbook or a zip archive: save the sheet as CSV, or unpack it");
  }
  BERTH_ASSIGN(std::string text, DecodeText(std::move(bytes)));
  if (Trim(text).empty()) return Invalid("the file is empty");
  if (text.contains('\0')) return Invalid("this is not text: give plain text, or gzip of it");
  if (!IsUtf8(text)) text = FromLatin1(text);
  // DOS programs mark the end of a file.
  if (text.ends_with('\x1a')) text.pop_back();
  return WithUnixLineEnds(text);
}

}  // namespace

Result<TextFile> TextFile::Read(const std::string& path) {
  BERTH_ASSIGN(std::string bytes, ReadFile(path));
  TextFile file{.path = path};
  BERTH_ASSIGN(file.text, file.At(0, ToText(std::move(bytes))));
  return file;
}

Error TextFile::Locate(int line, const Error& error) const {
  return {error.code, fmt::format("{}{}: {}{}{}", path, line > 0 ? fmt::format(":{}", line) : "",
                                  error.field, error.field.empty() ? "" : ": ", error.message)};
}

}  // namespace berth::sim
