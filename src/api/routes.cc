#include "api/routes.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "berth/v1/api.pb.h"
#include "berth/v1/options.pb.h"
#include "schema/json.h"

namespace berth::api {
namespace {

using google::protobuf::MethodDescriptor;

const v1::Route& RouteOf(const MethodDescriptor& method) {
  return method.options().GetExtension(v1::route);
}

bool IsParameter(std::string_view segment) { return segment.starts_with('{'); }

bool Matches(std::string_view pattern, const std::vector<std::string_view>& segments) {
  return std::ranges::equal(Split(pattern, '/'), segments, [](auto wanted, auto given) {
    return IsParameter(wanted) ? !given.empty() : wanted == given;
  });
}

// `pattern`, with the segments that stand in its parameters' places.
std::string Instantiate(std::string_view pattern, const std::vector<std::string_view>& segments) {
  std::vector<std::string> parts;
  for (const std::string_view part : Split(pattern, '/')) {
    const bool given = parts.size() < segments.size() && !segments[parts.size()].empty();
    parts.emplace_back(IsParameter(part) && given ? segments[parts.size()] : part);
  }
  return Join(parts, "/");
}

Result<std::string> Unescape(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      plain += text[at] == '+' ? ' ' : text[at];
      continue;
    }
    const char* digits = &text[at] + 1;
    unsigned char byte = 0;
    if (at + 2 >= text.size() || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) {
      return Invalid("\"{}\" has a % without two hex digits: write % itself as %25",
                     Printable(text));
    }
    plain += static_cast<char>(byte);
    at += 2;
  }
  return plain;
}

Result<> Fill(std::string_view name, std::string_view value, Message& request) {
  if (!IsUtf8(name) || !IsUtf8(value)) {
    return Invalid("{}={} is not UTF-8", Printable(name), Printable(value));
  }
  return schema::FillField(name, value, request);
}

// Sets a field that the body or the query may have set too, if they agree.
Result<> FillAgreeing(const std::string& name, std::string_view value, Message& request) {
  const auto* field = request.GetDescriptor()->FindFieldByName(name);
  if (!request.GetReflection()->HasField(request, field)) return Fill(name, value, request);
  const std::string before = request.ShortDebugString();
  BERTH_TRY(Fill(name, value, request));
  if (request.ShortDebugString() == before) return {};
  return InField<void>(field->json_name(),
                       Invalid("it is given twice, with different values: give it once"));
}

Result<> FillFromBody(const v1::Route& route, std::string_view body, Message& request) {
  const std::string_view content = Trim(body);
  if (route.body().empty()) {
    if (content.empty() || content == "{}") return {};
    return Invalid("{} {} takes no body: give its parameters in the query", route.verb(),
                   route.path());
  }
  if (route.body() == "*")
    return content.empty() ? Result<>() : schema::FillFromBodyJson(body, request);
  if (content.empty()) return Invalid("the body is empty: send the {} as JSON", route.body());
  const auto* field = request.GetDescriptor()->FindFieldByName(route.body());
  return schema::FillFromBodyJson(body, *request.GetReflection()->MutableMessage(&request, field));
}

Result<> FillFromQuery(std::string_view target, Message& request) {
  const size_t mark = target.find('?');
  if (mark == std::string_view::npos) return {};
  for (const std::string_view parameter : Split(target.substr(mark + 1), '&')) {
    if (parameter.empty()) continue;
    const size_t equals = parameter.find('=');
    BERTH_ASSIGN(const std::string name, Unescape(parameter.substr(0, equals)));
    if (equals == std::string_view::npos) {
      return Invalid("the parameter {0} has no value: write {0}=VALUE", Printable(name));
    }
    BERTH_ASSIGN(const std::string value, Unescape(parameter.substr(equals + 1)));
    BERTH_TRY(Fill(name, value, request));
  }
  return {};
}

Result<> FillFromPath(const v1::Route& route, std::string_view path, Message& request) {
  const std::vector<std::string_view> wanted = Split(route.path(), '/');
  const std::vector<std::string_view> given = Split(path, '/');
  for (size_t index = 0; index < wanted.size(); ++index) {
    if (!IsParameter(wanted[index])) continue;
    const std::string name(wanted[index].substr(1, wanted[index].size() - 2));
    BERTH_ASSIGN(const std::string value, Unescape(given[index]));
    BERTH_TRY(FillAgreeing(name, value, request));
  }
  return {};
}

}  // namespace

RouteMatch MatchRoute(std::string_view verb, std::string_view target) {
  const auto& service = *v1::Error::descriptor()->file()->FindServiceByName("Berth");
  const std::string_view path = PathOfTarget(target);
  const std::vector<std::string_view> segments = Split(path, '/');
  RouteMatch match;
  for (int index = 0; index < service.method_count(); ++index) {
    const v1::Route& route = RouteOf(*service.method(index));
    if (!Matches(route.path(), segments)) continue;
    if (route.verb() == verb) return {.method = service.method(index)};
    match.allowed_verbs.push_back(route.verb());
  }
  if (!match.allowed_verbs.empty()) {
    match.hint = fmt::format("{} does not take {}: use {}", Printable(path), verb,
                             Enumerate(match.allowed_verbs, "or"));
    return match;
  }
  std::vector<std::string> paths;
  paths.reserve(service.method_count());
  for (int index = 0; index < service.method_count(); ++index) {
    paths.push_back(Instantiate(RouteOf(*service.method(index)).path(), segments));
  }
  const auto nearest = Nearest(path, paths);
  match.hint = fmt::format("there is nothing at {}: {}", Printable(path),
                           nearest ? fmt::format("did you mean {}?", Printable(*nearest))
                                   : "the API is under /v1, as in /v1/jobs");
  return match;
}

Result<> DecodeRestRequest(const MethodDescriptor& method, const RestInput& input,
                           Message& request) {
  const v1::Route& route = RouteOf(method);
  BERTH_TRY(FillFromBody(route, input.body, request));
  BERTH_TRY(FillFromQuery(input.target, request));
  BERTH_TRY(FillFromPath(route, PathOfTarget(input.target), request));
  const std::string key = "idempotency_key";
  if (input.idempotency_key.empty() || method.input_type()->FindFieldByName(key) == nullptr) {
    return {};
  }
  return FillAgreeing(key, input.idempotency_key, request);
}

}  // namespace berth::api
