#include "kube/log_follower.h"

#include <algorithm>

#include "base/text.h"

namespace berth::kube {
namespace {

constexpr size_t kMaxUnconfirmedBytes = 2 << 20;
// A quiet container looks like a dead connection, so its stream is renewed now and then.
constexpr Duration kQuietWhileRunning = std::chrono::minutes(2);
// Once the container has ended: for the stream that was open, and for the last one.
constexpr Duration kQuietAtEnd = std::chrono::seconds(1);
constexpr Duration kQuietInLastStream = std::chrono::seconds(15);

}  // namespace

LogFollower::LogFollower(Client& client, Options options)
    : client_(client), options_(std::move(options)), parser_(options_.cursor) {
  timer_ = client_.loop().After(Duration::zero(), [this] { Open(); });
}

bool LogFollower::congested() const { return unconfirmed_bytes_ > kMaxUnconfirmedBytes; }

void LogFollower::Confirm(std::string_view cursor) {
  const bool was_congested = congested();
  const auto last =
      std::ranges::find_if(unconfirmed_, [&](const auto& piece) { return piece.first == cursor; });
  if (last == unconfirmed_.end()) return;
  for (auto count = last - unconfirmed_.begin(); count >= 0; --count) {
    unconfirmed_bytes_ -= unconfirmed_.front().second;
    unconfirmed_.pop_front();
  }
  if (call_ && was_congested) ExpectData();
}

void LogFollower::Finish(Duration patience, std::function<void(const std::string&)> done) {
  patience_ = patience;
  done_ = std::move(done);
  backoff_.Reset();
  // An open stream is left to end, since a pod that is being deleted cannot be asked again.
  call_ ? ExpectData() : Open();
}

void LogFollower::Open() {
  last_stream_ = static_cast<bool>(done_);
  std::string path = fmt::format("{}/log?container={}&timestamps=true&follow={}",
                                 CorePath(options_.name_space, "pods", options_.pod),
                                 options_.container, !last_stream_);
  if (const std::string since = parser_.BeginStream(); !since.empty()) {
    path += "&sinceTime=" + net::UrlEscape(since);
  }
  call_ = client_.Send(
      {.path = std::move(path), .on_data = [this](std::string_view data) { OnData(data); }},
      [this](const Result<Response>& response) { OnEnd(response); });
  ExpectData();
}

void LogFollower::ExpectData() {
  call_->SetPaused(congested());
  timer_.reset();
  if (congested()) return;
  if (last_stream_) {
    timer_ = client_.loop().After(kQuietInLastStream,
                                  [this] { OnFailure("the node does not answer", true); });
  } else {
    timer_ = client_.loop().After(done_ ? kQuietAtEnd : kQuietWhileRunning, [this] { Open(); });
  }
}

void LogFollower::OnData(std::string_view data) {
  Deliver(parser_.Feed(data));
  ExpectData();
}

void LogFollower::Deliver(std::string output) {
  if (output.empty()) return;
  backoff_.Reset();
  failing_since_.reset();
  unconfirmed_.emplace_back(parser_.cursor(), output.size());
  unconfirmed_bytes_ += output.size();
  options_.on_output(std::move(output), parser_.cursor());
}

void LogFollower::OnEnd(const Result<Response>& response) {
  call_.reset();
  if (response && response->ok()) Deliver(parser_.EndStream());
  if (done_ && !last_stream_) return Open();
  if (!response || !response->ok()) {
    if (done_ && !IsTransient(response)) return Conclude(RefusalMessage(*response));
    return OnFailure(FailureMessage(response), response && response->status >= 500);
  }
  if (done_) return Conclude(Printable(Trim(parser_.complaint())));
  OnFailure("", false);
}

// Output is never given up merely because the API server is away.
void LogFollower::OnFailure(const std::string& problem, bool nodes_fault) {
  call_.reset();
  if (done_ && nodes_fault) {
    if (!failing_since_) failing_since_ = client_.loop().Now();
    if (client_.loop().Now() - *failing_since_ >= patience_) return Conclude(problem);
  }
  timer_ = client_.loop().After(backoff_.Next(), [this] { Open(); });
}

void LogFollower::Conclude(const std::string& problem) {
  timer_.reset();
  std::exchange(done_, nullptr)(problem);
}

}  // namespace berth::kube
