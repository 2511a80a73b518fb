#include "backends/kubernetes/pod_rule_book.h"

#include <optional>
#include <utility>

#include "backends/kubernetes/pod_rule_index.h"
#include "kube/informer.h"

namespace berth::backends::kubernetes {

class PodRuleBook::Impl {
 public:
  Impl(kube::Client& client, Listener listener) : client_(client), listener_(std::move(listener)) {}

  PodRuleIndex& index() { return index_; }

  void Report(const PodRuleIndex::Changed& changed) {
    if (!namespaces_ && index_.needs_namespaces()) FollowNamespaces();
    for (const std::string& uid : changed) listener_.on_change(uid);
  }

  // Until the first list, only the pods that need it wait.
  const std::string& problem() const {
    static const std::string none;
    return index_.namespaces_listed() ? namespaces_->problem() : none;
  }

 private:
  void FollowNamespaces() {
    const auto on_object = [this](kube::Json object) {
      const kube::Json metadata = object["metadata"];
      Report(index_.PutNamespace(metadata["name"].string(), ReadLabels(metadata["labels"])));
    };
    namespaces_.emplace(
        client_, kube::Informer::Options{
                     .path = "/api/v1/namespaces",
                     .key_field = "name",
                     .on_object = on_object,
                     .on_gone = [this](const std::string& name) { index_.RemoveNamespace(name); },
                     .on_listed = [this] { Report(index_.NoteNamespacesListed()); },
                     .on_problem_changed = [this] { listener_.on_problem_changed(); }});
  }

  kube::Client& client_;
  Listener listener_;
  PodRuleIndex index_;
  std::optional<kube::Informer> namespaces_;
};

PodRuleBook::PodRuleBook(kube::Client& client, Listener listener)
    : impl_(std::make_unique<Impl>(client, std::move(listener))) {}

PodRuleBook::~PodRuleBook() = default;

void PodRuleBook::Observe(kube::Json pod) { impl_->Report(impl_->index().Observe(pod)); }

void PodRuleBook::Forget(const std::string& uid) { impl_->Report(impl_->index().Forget(uid)); }

Result<> PodRuleBook::Describe(const std::string& uid, internal::PodRules& rules) const {
  return impl_->index().Describe(uid, rules);
}

const std::string& PodRuleBook::problem() const { return impl_->problem(); }

}  // namespace berth::backends::kubernetes
