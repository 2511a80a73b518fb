// MakeWorkerPods, of providers.h.

#include <utility>

#include "backends/kubernetes/providers/pool_labels.h"
#include "backends/kubernetes/providers/pool_pods.h"

namespace berth::backends {
namespace kubernetes {
namespace {

class WorkerPods final : public sizer::Provider {
 public:
  WorkerPods(std::unique_ptr<PoolPods> pods, bool insecure)
      : pods_(std::move(pods)), insecure_(insecure) {}

  bool adds_agents() const override { return true; }

  // The Secret comes second, so that it has its owner from the start and can never be left behind.
  void Create(const sizer::Order& order, Callback<> done) override {
    const auto write = [this, order](const std::string& owner) {
      return pods_->manifests().Worker(order, insecure_, owner);
    };
    pods_->Create(write, [this, order, done = std::move(done)](const Result<kube::Json>& pod) {
      if (!pod) return done(std::unexpected(pod.error()));
      pods_->Send(
          {.method = "POST",
           .path = kube::CorePath(pods_->name_space(), "secrets"),
           .body = pods_->manifests().WorkersSecret(order, (*pod)["metadata"]["uid"].string())},
          "create a Secret", [done](const Result<kube::Json>& secret) {
            secret ? done({}) : done(std::unexpected(secret.error()));
          });
    });
  }

  void List(Callback<std::vector<sizer::Listed>> done) override {
    pods_->List([done = std::move(done)](const Result<std::vector<kube::Json>>& pods) {
      if (!pods) return done(std::unexpected(pods.error()));
      std::vector<sizer::Listed> listed;
      for (const kube::Json pod : *pods) {
        listed.push_back({.name = pod["metadata"]["labels"][kMachineLabel].string(),
                          .problem = PodTrouble(pod)});
      }
      done(std::move(listed));
    });
  }

  void Delete(const std::string& name, Callback<> done) override { pods_->Delete(name, done); }

 private:
  const std::unique_ptr<PoolPods> pods_;
  const bool insecure_;
};

}  // namespace
}  // namespace kubernetes

std::unique_ptr<sizer::Provider> MakeWorkerPods(net::EventLoop& loop,
                                                const PodProviderOptions& options,
                                                const v1::Config& config,
                                                const v1::PoolConfig& pool) {
  auto pods = std::make_unique<kubernetes::PoolPods>(loop, options, config, pool);
  return std::make_unique<kubernetes::WorkerPods>(std::move(pods), options.insecure);
}

}  // namespace berth::backends
