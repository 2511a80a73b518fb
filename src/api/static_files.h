#pragma once

// The dashboard's files and the schemas. They are the same on every server, and so need no token.

#include <optional>
#include <string_view>

#include "net/http_server.h"

namespace berth::api {

// False, and nothing is sent, if `request` is not for one of them.
bool AnswerStaticFile(const net::ServerRequest& request, net::ServerReply& reply);

// What is served at `path`.
std::optional<std::string_view> StaticFileAt(std::string_view path);

}  // namespace berth::api
