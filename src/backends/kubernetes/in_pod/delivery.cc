#include "backends/kubernetes/in_pod/delivery.h"

#include <utility>

#include "backends/kubernetes/in_pod/outfit.h"
#include "backends/kubernetes/in_pod/pod_tools.h"
#include "backends/kubernetes/outcome.h"

namespace berth::backends::kubernetes {
namespace {

constexpr Duration kShimTrust = std::chrono::minutes(1);
// The shim also complains of a connection that broke, or of a run that an earlier server left.
constexpr int kMaxComplaints = 3;
// A run that succeeds ends its container, which may kill it before it has said so.
constexpr int kQuietFailures = 4;
// Kubernetes also reports a success if it loses the node. Only the pod's going on is proof.
constexpr Duration kProofDelay = std::chrono::seconds(5);

bool AwaitsUpload(const Replica& replica) {
  const OwnPod* pod = replica.pod();
  return pod != nullptr && !replica.ending() && pod->status.init &&
         pod->status.init->name == kSyncContainer;
}

}  // namespace

Delivery::Delivery(Context& context, std::deque<Replica>& replicas)
    : context_(context),
      replicas_(replicas),
      step_(context.client, context.wake,
            [this](const std::string& problem) { replicas_.front().Report(problem); }) {}

bool Delivery::Prepare() {
  for (int i = 0; i < context_.start.replicas_size(); ++i) {
    const internal::Node* node = context_.view.FindNode(context_.start.replicas(i).node());
    if (const Result<> runs = node == nullptr ? Result<>() : CheckShimRunsOn(*node); !runs) {
      Refuse(i, runs.error().message);
      return false;
    }
  }
  Fetch();
  return SupplyShim();
}

// Attempts take turns, so that the tasks of an array do not all send the same megabyte.
bool Delivery::SupplyShim() {
  PodTools& tools = context_.tools;
  if (!tools.Shim()) {
    Refuse(0, tools.Shim().error().message);
    return false;
  }
  if (context_.client.loop().Now() < tools.shim_present_until[context_.site.name_space]) {
    shim_turn_.reset();
    has_shim_turn_ = shim_missing_ = false;
    return true;
  }
  if (has_shim_turn_) {
    RequestShim();
  } else if (!shim_turn_) {
    const auto turns =
        tools.shim_turns.try_emplace(context_.site.name_space, context_.client.loop(), 1).first;
    shim_turn_ = turns->second.Queue([this] {
      has_shim_turn_ = true;
      context_.wake();
    });
  }
  return false;
}

void Delivery::RequestShim() {
  if (step_.busy()) return;
  const ShimCopy& shim = *context_.tools.Shim();
  const std::string& name_space = context_.site.name_space;
  kube::Request request{.path = kube::CorePath(name_space, "configmaps", shim.shared_name())};
  if (shim_missing_) {
    request = {.method = "POST",
               .path = kube::CorePath(name_space, "configmaps"),
               .body = shim.SharedConfigMap()};
  }
  step_.Send(std::move(request), [this](const kube::Response& response) {
    if (response.ok()) {
      context_.tools.shim_present_until[context_.site.name_space] =
          context_.client.loop().Now() + kShimTrust;
    } else if (response.status == (shim_missing_ ? 409 : 404)) {
      shim_missing_ = !shim_missing_;
      return;
    } else {
      context_.refused(0, response);
    }
    shim_turn_.reset();
    has_shim_turn_ = false;
  });
}

void Delivery::Fetch() {
  if (fetching_ || !context_.start.has_upload()) return;
  fetching_ = context_.tools.uploads.Fetch(context_.start.upload(),
                                           [this](const Result<UploadCache::Archive>& archive) {
                                             if (!archive)
                                               return Refuse(0, archive.error().message);
                                             archive_ = *archive;
                                             context_.wake();
                                           });
}

void Delivery::Advance() {
  bool awaited = false;
  for (int i = 0; i < context_.start.replicas_size(); ++i) {
    if (!AwaitsUpload(replicas_[i])) {
      transfers_.erase(i);
      continue;
    }
    awaited = true;
    const bool listens = replicas_[i].pod()->status.init->state == kube::PodStatus::State::kRunning;
    if (listens && archive_ && !transfers_.contains(i)) Unpack(i, Duration::zero());
  }
  if (awaited) {
    // Someone may have deleted it since.
    if (context_.tools.Shim()) SupplyShim();
    return Fetch();
  }
  shim_turn_.reset();
  has_shim_turn_ = false;
  fetching_.reset();
  archive_.reset();
}

void Delivery::Unpack(int index, Duration delay) {
  const OwnPod& pod = *replicas_[index].pod();
  transfers_[index].errand = std::make_unique<Errand>(
      context_.tools.credentials, context_.tools.unpack_turns,
      Errand::Options{.where = {pod.name_space, pod.name, std::string(kSyncContainer)},
                      .arguments = {"unpack", kWorkFolder, "--then", kUnpackedMark},
                      .input = archive_,
                      .delay = delay,
                      .done = [this, index](const Result<>& done) {
                        done ? Unpack(index, kProofDelay) : OnFailure(index, done.error());
                      }});
}

void Delivery::OnFailure(int index, const Error& error) {
  Transfer& transfer = transfers_[index];
  if (error.code == ErrorCode::kDenied ||
      (error.code == ErrorCode::kRefused && ++transfer.complaints == kMaxComplaints)) {
    return Refuse(index, error.message);
  }
  if (++transfer.failures > kQuietFailures) {
    replicas_[index].Explain("cannot unpack the synced folder yet: " + error.message);
  }
  Unpack(index, transfer.backoff.Next());
}

void Delivery::Refuse(int index, const std::string& cause) {
  const char* effect = context_.start.has_upload() ? "the synced folder cannot be unpacked: "
                                                   : "it cannot be given berth-shim: ";
  replicas_[index].End(MakeEnded(internal::Ended::START_FAILED, effect + cause));
}

}  // namespace berth::backends::kubernetes
