#pragma once

#include <deque>
#include <string>

#include "backends/kubernetes/context.h"
#include "backends/kubernetes/manifests.h"
#include "backends/kubernetes/replica.h"
#include "backends/kubernetes/step.h"

namespace berth::backends::kubernetes {

// Keeps a gang's commands from starting until all of them can, and all their names resolve.
//
// Each container takes variables from a ConfigMap that does not exist yet. The kubelet looks for it
// only after the pod has its address and its image, so nothing is needed of the image.
class Gate {
 public:
  explicit Gate(Context& context);

  // Nothing of the attempt can have run.
  bool shut() const { return state_ == State::kShut || state_ == State::kPublished; }
  bool busy() const { return step_.busy(); }

  // Finds out what an earlier server did. True once that is known.
  bool Recover();
  // Takes the next step towards opening, if there is one.
  void Advance(std::deque<Replica>& replicas, const Manifests& manifests, const std::string& owner);

 private:
  enum class State { kUnknown, kShut, kPublished, kOpening, kOpen };

  void CheckNames();
  void Open(std::string config_map);

  Context& context_;
  State state_;
  Step step_;
};

}  // namespace berth::backends::kubernetes
