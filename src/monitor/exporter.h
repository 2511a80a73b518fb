#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "monitor/loop_thread.h"
#include "monitor/process_metrics.h"
#include "net/http_server.h"
#include "net/tcp_address.h"

namespace berth::monitor {

// Serves /metrics and nothing else, to anyone. It has a thread of its own, so that it also answers
// while the server starts or stands by.
class Exporter final : private net::HttpHandler {
 public:
  explicit Exporter(ProcessFacts facts) : facts_(std::move(facts)) {}
  ~Exporter() override { thread_.Stop(); }

  // Called once. Gives the address with the port that it really got.
  Result<net::TcpAddress> Listen(const net::TcpAddress& address);

  // Until the subscription is dropped, scrapes are answered by `render`, which runs on `loop`. That
  // must not run again afterwards, and must be destroyed before this is.
  [[nodiscard]] Subscription Lead(Loop& loop, std::function<std::string()> render);

 private:
  bool WantsBody(const net::ServerRequest& /*head*/) override { return false; }
  Subscription Handle(net::ServerRequest request, net::ServerReply& reply) override;
  void Refuse(const net::ServerRequest& request, int status, const std::string& why,
              net::ServerReply& reply) override;

  const ProcessFacts facts_;
  std::mutex mutex_;
  Loop* leader_ = nullptr;
  std::function<std::string()> render_;
  LoopThread thread_;
  std::unique_ptr<net::HttpServer> server_;
};

}  // namespace berth::monitor
