#include "backends/kubernetes/leased_backend.h"

#include <utility>
#include <vector>

#include "base/log.h"
#include "kube/lease.h"

namespace berth::backends::kubernetes {
namespace {

class LeasedBackend final : public control::Backend {
 public:
  LeasedBackend(std::unique_ptr<control::Backend> backend, kube::Client& client,
                const KubernetesOptions& options)
      : backend_(std::move(backend)),
        lease_(client, {.name_space = options.lease_namespace,
                        .name = options.lease_name,
                        .lineage = options.lineage.empty() ? options.install_id : options.lineage,
                        .on_problem_changed = [this] { OnLeaseChanged(); }}),
        loop_(client.loop()) {}

  control::BackendTraits traits() const override { return backend_->traits(); }

  void Connect(EventSink sink) override { emit_ = std::move(sink); }

  void Send(const internal::Command& command) override {
    connected_ ? backend_->Send(command) : early_commands_.push_back(command);
  }

  void Close(const Task& done) override {
    backend_->Close([this, done] { lease_.Release(done); });
  }

 private:
  void OnLeaseChanged() {
    const bool held = lease_.problem().empty();
    LogInfo("Kubernetes: {}", held ? "this server holds the Lease" : lease_.problem());
    if (!held) return ReportHealth();
    // The backend first gets its turn to say that its view is being listed again.
    settling_ = loop_.After(Duration::zero(), [this] {
      settling_.reset();
      ReportHealth();
    });
    if (std::exchange(connected_, true)) return;
    backend_->Connect([this](const internal::Event& event) {
      if (!event.has_health()) return emit_(event);
      backend_problem_ = event.health().problem();
      if (!settling_) ReportHealth();
    });
    for (const auto& command : std::exchange(early_commands_, {})) backend_->Send(command);
  }

  void ReportHealth() {
    internal::Event event;
    event.mutable_health()->set_problem(lease_.problem().empty() ? backend_problem_
                                                                 : lease_.problem());
    emit_(event);
  }

  const std::unique_ptr<control::Backend> backend_;
  kube::Lease lease_;
  Loop& loop_;
  EventSink emit_;
  bool connected_ = false;
  std::vector<internal::Command> early_commands_;
  std::string backend_problem_ = "still reading the cluster";
  Subscription settling_;
};

}  // namespace

std::unique_ptr<control::Backend> UnderLease(std::unique_ptr<control::Backend> backend,
                                             kube::Client& client,
                                             const KubernetesOptions& options) {
  return std::make_unique<LeasedBackend>(std::move(backend), client, options);
}

}  // namespace berth::backends::kubernetes
