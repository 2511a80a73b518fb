#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/listeners.h"
#include "base/result.h"
#include "base/worker.h"
#include "kube/access.h"
#include "kube/identity.h"
#include "net/http2_client.h"

namespace berth::kube {

struct Request {
  std::string method = "GET";
  // From the server's root, with its query.
  std::string path;
  // JSON. That of a PATCH is a merge patch.
  std::string body;
  // As in net::HttpRequest. A request with this has no time limit, and gets a connection of its
  // own.
  std::function<void(std::string_view)> on_data;
  // A stream that is never paused, and so can share a connection with its like.
  bool is_watch = false;
  // For the Lease alone: it waits behind no other request, needs no leave to write, and fails soon.
  bool is_for_lease = false;
  // Its PATCH merges lists by their keys, as for conditions, instead of replacing them.
  bool is_strategic_patch = false;
  // A Retry-After comes back as the response, for requests whose 429 is not about load.
  bool ignores_retry_after = false;
};

using Response = net::HttpResponse;
using Call = std::shared_ptr<net::HttpCall>;

// What the server said in refusing a request, on one line.
std::string RefusalMessage(const Response& response);
// The same, or why no response came.
std::string FailureMessage(const Result<Response>& response);
// Whether the same request may work later. If it was a write, it may also have happened.
bool IsTransient(const Result<Response>& response);

// "/api/v1/namespaces/NAME_SPACE/RESOURCE", and "/NAME" if there is one.
std::string CorePath(std::string_view name_space, std::string_view resource,
                     std::string_view name = {});

// Talks to one API server. It keeps its credentials current, bounds the requests in flight, and
// repeats a request that got a 401 or a Retry-After. It must outlive its calls.
class Client {
 public:
  // Fails if the credentials cannot be loaded, and blocks while they are.
  static Result<std::unique_ptr<Client>> Open(net::EventLoop& loop, Access access);

  Client(net::EventLoop& loop, Access access, Identity identity);

  net::EventLoop& loop() { return loop_; }
  const Access& access() const { return access_; }

  // `done` gets any response, whatever its status. It is never called from inside Send.
  [[nodiscard]] Call Send(Request request, Callback<Response> done);

  // For when a connection has gone silent, since others may have too.
  void RetireConnections();

  // Writes are allowed from the start, unless the access is read-only. One whose turn comes while
  // they are not fails as kUnavailable, without being sent. `end` is as SinceBoot counts.
  void AllowWritesUntil(Duration end) { leave_->end = end; }
  void ForbidWrites() { leave_->end = {}; }
  bool has_writes_in_flight() const { return !writes_in_flight_.empty(); }
  // Fails the writes in flight, so that none that is stuck on its way arrives much later.
  void AbandonWrites();

  // `task` runs on each DistrustViews, which says that whatever was read so far must be read again.
  [[nodiscard]] Subscription OnDistrust(Task task) { return on_distrust_.Add(std::move(task)); }
  void DistrustViews() { on_distrust_.Notify(); }

 private:
  class Exchange;
  using Queue = std::deque<std::weak_ptr<Exchange>>;

  void Enqueue(const std::shared_ptr<Exchange>& exchange);
  void DispatchSoon();
  void Dispatch();
  void Refresh();
  void OnRefreshed(Result<Identity> identity);

  net::EventLoop& loop_;
  const Access access_;
  net::Http2Client requests_;
  net::Http2Client watches_;
  net::HttpClient streams_;
  net::Http2Client lease_requests_;

  std::shared_ptr<const Identity> identity_;
  Time next_refresh_;
  bool refreshing_ = false;
  // Why the latest refresh failed.
  std::string refresh_problem_;

  Queue waiting_requests_;
  Queue waiting_without_limit_;
  int requests_in_flight_ = 0;
  std::vector<Exchange*> writes_in_flight_;
  std::shared_ptr<WriteLeave> leave_ =
      access_.leave ? access_.leave : std::make_shared<WriteLeave>();
  Listeners on_distrust_;
  Subscription dispatch_;
  std::shared_ptr<void> alive_ = std::make_shared<bool>();
  Worker worker_;
};

}  // namespace berth::kube
