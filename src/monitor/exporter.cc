#include "monitor/exporter.h"

#include <utility>

namespace berth::monitor {
namespace {

constexpr std::string_view kMetricsType = "text/plain; version=0.0.4; charset=utf-8";
constexpr std::string_view kRefusalType = "text/plain; charset=utf-8";

}  // namespace

Result<net::TcpAddress> Exporter::Listen(const net::TcpAddress& address) {
  BERTH_ASSIGN(Fd listener, net::ListenOnTcp(address));
  BERTH_ASSIGN(net::TcpAddress bound, net::TcpAddress::Of(listener.get()));
  net::HttpHandler& handler = *this;
  server_ = std::make_unique<net::HttpServer>(thread_.loop(), handler);
  server_->Serve(std::move(listener));
  thread_.Start();
  return bound;
}

Subscription Exporter::Lead(Loop& loop, std::function<std::string()> render) {
  const std::scoped_lock lock(mutex_);
  leader_ = &loop;
  render_ = std::move(render);
  return {nullptr, [this](void*) {
            const std::scoped_lock resigning(mutex_);
            leader_ = nullptr;
          }};
}

Subscription Exporter::Handle(net::ServerRequest request, net::ServerReply& reply) {
  if (request.target.substr(0, request.target.find('?')) != "/metrics") {
    Refuse(request, 404, "only /metrics is served here", reply);
    return nullptr;
  }
  if (request.verb != "GET") {
    reply.Send({405, kRefusalType, {{"Allow", "GET"}}}, "use GET\n");
    return nullptr;
  }
  const std::scoped_lock lock(mutex_);
  if (leader_ == nullptr) {
    reply.Send({.content_type = kMetricsType}, ProcessMetrics(facts_, /*leads=*/false));
    return nullptr;
  }
  auto waiting = std::make_shared<net::ServerReply*>(&reply);
  leader_->Post([this, render = render_, weak = std::weak_ptr(waiting)] {
    if (weak.expired()) return;
    thread_.loop().Post([weak, text = render()] {
      if (const auto open = weak.lock()) (*open)->Send({.content_type = kMetricsType}, text);
    });
  });
  return waiting;
}

void Exporter::Refuse(const net::ServerRequest& /*request*/, int status, const std::string& why,
                      net::ServerReply& reply) {
  reply.Send({status, kRefusalType}, why + "\n");
}

}  // namespace berth::monitor
