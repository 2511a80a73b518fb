#include "kube/lease.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <utility>

#include "base/boot_time.h"
#include "base/text.h"

namespace berth::kube {
namespace {

// The time between the deadline and the duration is for writes that are already on their way.
constexpr std::chrono::seconds kDuration(15);
constexpr Duration kRenewDeadline = std::chrono::seconds(10);
constexpr Duration kRenewPeriod = std::chrono::seconds(2);
constexpr Duration kRetryPeriod = std::chrono::seconds(1);
constexpr Duration kReleaseTimeout = std::chrono::seconds(3);
constexpr Duration kDrainPause = std::chrono::milliseconds(10);

std::string Identify(const std::string& lineage) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("{}_{}_{}", host.data(), getpid(), lineage);
}

// Kubernetes insists on six fractional digits here.
std::string MicroTime(Time time) {
  const Duration since_epoch = time.time_since_epoch();
  std::string text = FormatTimestamp(std::chrono::nanoseconds(since_epoch).count());
  return text.insert(text.size() - 1,
                     fmt::format(".{:06}", (since_epoch % std::chrono::seconds(1)).count()));
}

}  // namespace

Lease::Lease(Client& client, Options options)
    : client_(client),
      options_(std::move(options)),
      path_(fmt::format("/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}", options_.name_space,
                        options_.name)),
      identity_(Identify(options_.lineage)),
      problem_(fmt::format("still asking for the Lease {}", title())) {
  client_.ForbidWrites();
  Read();
}

void Lease::Read() {
  call_ = client_.Send({.path = path_, .is_for_lease = true},
                       [this](const Result<Response>& response) { OnRead(response); });
}

void Lease::OnRead(const Result<Response>& response) {
  if (!response || (!response->ok() && response->status != 404)) return OnFailure(response);
  const JsonDocument document(response->ok() ? response->body : "");
  const Json lease = document.root();
  if (MayTake(lease)) return Take(lease);
  views_are_behind_ = true;
  next_step_ = client_.loop().After(kRetryPeriod, [this] { Read(); });
  if (!lease) return Lose(fmt::format("standing by: the Lease {} was deleted in use", title()));
  Lose(fmt::format(
      "standing by: {} holds the Lease {}; stop that server, or give this one its own pods and "
      "--lease",
      Printable(lease["spec"]["holderIdentity"].text()), title()));
}

// Expiry is measured here, since the holder's clock may differ.
bool Lease::MayTake(Json lease) {
  const std::string_view version = lease["metadata"]["resourceVersion"].text();
  if (version != version_) {
    version_ = version;
    unchanged_since_ = SinceBoot();
  }
  // Deleting a Lease does not stop its holder, whose promise therefore stands.
  if (lease) {
    const std::string_view holder = lease["spec"]["holderIdentity"].text();
    const bool is_ours =
        holder == identity_ || (!was_held_ && holder.ends_with("_" + options_.lineage));
    promised_ = std::chrono::seconds(
        holder.empty() || is_ours ? 0 : lease["spec"]["leaseDurationSeconds"].integer());
    views_are_behind_ |= holder != identity_;
  }
  return SinceBoot() - unchanged_since_ >= promised_;
}

// Unlike a POST, a PUT that creates can be permitted for one name alone.
void Lease::Take(Json lease) {
  const bool changes_hands = lease && lease["spec"]["holderIdentity"].text() != identity_;
  const std::string now = MicroTime(client_.loop().Now());
  Write(lease ? "PATCH" : "PUT",
        fmt::format(R"("holderIdentity":{0},"leaseDurationSeconds":{1},"leaseTransitions":{2},)"
                    R"("acquireTime":"{3}","renewTime":"{3}")",
                    Quote(identity_), kDuration.count(),
                    lease["spec"]["leaseTransitions"].integer() + (changes_hands ? 1 : 0), now));
}

Request Lease::Change(std::string method, const std::string& spec) const {
  return {.method = std::move(method),
          .path = path_,
          .body = fmt::format(R"({{"apiVersion":"coordination.k8s.io/v1","kind":"Lease",)"
                              R"("metadata":{{"name":{},"resourceVersion":{}}},"spec":{{{}}}}})",
                              Quote(options_.name), Quote(version_), spec),
          .is_for_lease = true};
}

void Lease::Write(std::string method, const std::string& spec) {
  call_ = client_.Send(
      Change(std::move(method), spec),
      [this, sent = SinceBoot()](const Result<Response>& response) { OnWritten(response, sent); });
}

void Lease::OnWritten(const Result<Response>& response, Instant sent) {
  if (!response || !response->ok()) return OnFailure(response);
  version_ = JsonDocument(response->body).root()["metadata"]["resourceVersion"].text();
  promised_ = {};
  const auto left = sent + kRenewDeadline - SinceBoot();
  if (left <= Duration::zero()) return Read();
  was_held_ = true;
  if (std::exchange(views_are_behind_, false)) client_.DistrustViews();
  client_.AllowWritesUntil(sent + kRenewDeadline);
  deadline_ = client_.loop().After(left, [this] {
    Lose(fmt::format("could not renew the Lease {} for {}", title(),
                     FormatDuration(kRenewDeadline)));
  });
  next_step_ = client_.loop().After(kRenewPeriod, [this] {
    Write("PATCH", fmt::format(R"("renewTime":"{}")", MicroTime(client_.loop().Now())));
  });
  SetProblem("");
}

// While it is held, a failure means nothing until the deadline. One that shows a change by someone
// else is looked into at once.
void Lease::OnFailure(const Result<Response>& response) {
  const bool held = problem_.empty();
  if (held && response && response->status == 409) return Read();
  next_step_ = client_.loop().After(held ? kRetryPeriod / 4 : kRetryPeriod, [this] { Read(); });
  if (!held) {
    SetProblem(fmt::format("cannot take the Lease {}: {}", title(), FailureMessage(response)));
  }
}

void Lease::Lose(std::string problem) {
  deadline_.reset();
  client_.ForbidWrites();
  client_.AbandonWrites();
  SetProblem(std::move(problem));
}

void Lease::SetProblem(std::string problem) {
  if (problem == problem_) return;
  problem_ = std::move(problem);
  options_.on_problem_changed();
}

void Lease::Release(Task done) {
  client_.ForbidWrites();
  call_.reset();
  next_step_.reset();
  on_released_ = [this, done = std::move(done)] {
    call_.reset();
    next_step_.reset();
    deadline_.reset();
    done();
  };
  if (!problem_.empty()) return on_released_();
  deadline_ = client_.loop().After(kReleaseTimeout, on_released_);
  ClearHolder();
}

// It is read first, since a renewal may have been on its way.
void Lease::ClearHolder() {
  if (client_.has_writes_in_flight()) {
    next_step_ = client_.loop().After(kDrainPause, [this] { ClearHolder(); });
    return;
  }
  call_ = client_.Send({.path = path_, .is_for_lease = true}, [this](const Result<Response>& read) {
    const JsonDocument lease(read ? read->body : "");
    if (lease.root()["spec"]["holderIdentity"].text() != identity_) return on_released_();
    version_ = lease.root()["metadata"]["resourceVersion"].text();
    call_ = client_.Send(Change("PATCH", R"("holderIdentity":null)"),
                         [this](const Result<Response>& written) {
                           written && written->status == 409 ? ClearHolder() : on_released_();
                         });
  });
}

}  // namespace berth::kube
