#include "api/static_files.h"

#include <array>
#include <utility>

#include "api/http_calls.h"
#include "api/routes.h"
#include "base/text.h"
#include "embedded/files.h"

namespace berth::api {
namespace {

using NamePair = std::pair<std::string_view, std::string_view>;

constexpr std::string_view kAssets = "/assets/";

constexpr std::array<NamePair, 4> kFilesByPath = {{
    {"/", "web/dist/index.html"},
    {"/openapi.json", "proto/derived/openapi.json"},
    {"/schemas/job.json", "proto/derived/job.schema.json"},
    {"/schemas/config.json", "proto/derived/config.schema.json"},
}};

constexpr std::array<NamePair, 8> kTypesByEnding = {{
    {".html", "text/html; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".json", "application/json"},
    {".svg", "image/svg+xml"},
    {".png", "image/png"},
    {".woff2", "font/woff2"},
    {".txt", kTextType},
}};

// The page holds a token, and shows what jobs wrote: nothing but its own files may run in it.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'";

// Empty if `path` is not a file's.
std::string FileNameAt(std::string_view path) {
  if (path.starts_with(kAssets)) return fmt::format("web/dist{}", path);
  for (const auto& [served, name] : kFilesByPath) {
    if (served == path) return std::string(name);
  }
  return "";
}

std::string_view ContentTypeOf(std::string_view name) {
  for (const auto& [ending, type] : kTypesByEnding) {
    if (name.ends_with(ending)) return type;
  }
  return "application/octet-stream";
}

void SendFile(const EmbeddedFile& file, const net::ServerRequest& request,
              net::ServerReply& reply) {
  const std::string tag = fmt::format("\"{}\"", file.sha256.substr(0, 32));
  // It may hold a list, and a proxy that compresses puts W/ before a tag.
  const std::string_view held = request.Header("if-none-match");
  const bool is_current = held.contains(tag) || held == "*";
  // Names stay the same across versions, so a browser has to ask each time.
  reply.Send({.status = is_current ? 304 : 200,
              .content_type = ContentTypeOf(file.path),
              .headers = {{"ETag", tag},
                          {"Cache-Control", "no-cache"},
                          {"Content-Security-Policy", kContentPolicy},
                          {"X-Content-Type-Options", "nosniff"},
                          {"X-Frame-Options", "DENY"},
                          {"Cross-Origin-Opener-Policy", "same-origin"},
                          {"Referrer-Policy", "no-referrer"}}},
             is_current ? "" : file.bytes);
}

}  // namespace

bool AnswerStaticFile(const net::ServerRequest& request, net::ServerReply& reply) {
  const std::string_view path = PathOfTarget(request.target);
  const std::string name = FileNameAt(path);
  if (name.empty()) return false;
  const EmbeddedFile* file = FindEmbeddedFile(name);
  if (file == nullptr) {
    MakeHttpCall(ReplyForm::kJson, reply)
        ->Fail({ErrorCode::kNotFound,
                fmt::format("there is no file {}: the dashboard is at /", Printable(path))});
  } else if (request.verb != "GET" && request.verb != "HEAD") {
    MakeHttpCall(ReplyForm::kJson, reply,
                 FailureHead{ErrorCode::kInvalid, 405, {{"Allow", "GET, HEAD"}}})
        ->Fail({ErrorCode::kInvalid,
                fmt::format("{} is a file, which takes GET: the API is under /v1/", path)});
  } else {
    SendFile(*file, request, reply);
  }
  return true;
}

std::optional<std::string_view> StaticFileAt(std::string_view path) {
  const EmbeddedFile* file = FindEmbeddedFile(FileNameAt(path));
  return file == nullptr ? std::nullopt : std::optional(file->bytes);
}

}  // namespace berth::api
