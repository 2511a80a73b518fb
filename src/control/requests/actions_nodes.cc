// What operators do to nodes.

#include "base/text.h"
#include "base/then.h"
#include "control/requests/actions.h"

namespace berth::control {
namespace {

constexpr size_t kLongestReason = 500;

}  // namespace

void Actions::Drain(const Principal& caller, const v1::DrainNodeRequest& request,
                    const Callback<v1::Node>& done) {
  if (request.reason().size() > kLongestReason) {
    return done(InField<v1::Node>("reason", Invalid("give at most {} bytes", kLongestReason)));
  }
  const std::string message =
      fmt::format("drained by {}{}{}", caller.name, request.reason().empty() ? "" : ": ",
                  Printable(request.reason()));
  controller_.WhenNodesKnown(Then(done, [this, caller, request, message, done] {
    const Result<> drained = controller_.nodes().Drain(request.name(), message);
    if (!drained) return done(std::unexpected(drained.error()));
    Record(caller, {"DrainNode", request.name() + (request.evict() ? ", evicting its jobs" : "")});
    if (request.evict()) {
      controller_.attempts().Vacate(request.name(),
                                    fmt::format("{} was {}", request.name(), message));
    }
    AnswerWithNode(request.name(), done);
  }));
}

void Actions::Resume(const Principal& caller, const v1::ResumeNodeRequest& request,
                     const Callback<v1::Node>& done) {
  controller_.WhenNodesKnown(Then(done, [this, caller, request, done] {
    const Result<> resumed = controller_.nodes().Resume(request.name());
    if (!resumed) return done(std::unexpected(resumed.error()));
    Record(caller, {"ResumeNode", request.name()});
    AnswerWithNode(request.name(), done);
  }));
}

void Actions::AnswerWithNode(const std::string& name, const Callback<v1::Node>& done) {
  jobs_.journal().WhenDurable([this, name, done] { done(queries_.FindNode(name)); });
}

}  // namespace berth::control
