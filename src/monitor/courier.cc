#include "monitor/courier.h"

#include <map>
#include <utility>

#include "monitor/letter.h"
#include "monitor/loop_thread.h"

namespace berth::monitor {
namespace {

class HttpCourier final : public Courier {
 public:
  explicit HttpCourier(Loop& loop) : loop_(loop) {}
  ~HttpCourier() override {
    if (office_) office_->thread.Stop();
  }

  void Send(const v1::WebhookConfig& webhook, const internal::Notice& notice,
            Callback<Receipt> done) override {
    if (!office_) {
      office_ = std::make_unique<Office>();
      office_->thread.Start();
    }
    office_->thread.loop().Post([this, webhook, notice, done = std::move(done)] {
      Try(webhook, notice, [this, done](const Result<Receipt>& receipt) {
        loop_.Post([done, receipt] { done(receipt); });
      });
    });
  }

 private:
  // Only its thread uses it.
  struct Office {
    LoopThread thread;
    // On a shared connection, a request that hangs would hold up others to the same host.
    net::HttpClient client{thread.loop(), net::HttpClient::Mode::kOwnConnection};
    std::map<uint64_t, std::shared_ptr<net::HttpCall>> calls;
    uint64_t last_call = 0;
  };

  void Try(const v1::WebhookConfig& webhook, const internal::Notice& notice,
           const Callback<Receipt>& done) {
    Result<net::HttpRequest> request = WriteLetter(webhook, notice, WallClock());
    if (!request) return done(std::unexpected(request.error()));
    const uint64_t call = ++office_->last_call;
    office_->calls[call] = office_->client.Send(
        *std::move(request), [this, call, done](const Result<net::HttpResponse>& response) {
          office_->calls.erase(call);
          if (!response) return done(std::unexpected(response.error()));
          done(Receipt{response->status, response->retry_after});
        });
  }

  Loop& loop_;
  std::unique_ptr<Office> office_;
};

}  // namespace

std::unique_ptr<Courier> MakeHttpCourier(Loop& loop) { return std::make_unique<HttpCourier>(loop); }

}  // namespace berth::monitor
