#pragma once

#include <optional>
#include <string>

#include "berth/internal/backend.pb.h"

namespace berth::backends::kubernetes {

// The nodes that share a domain with `node`, at a level that is given by its name or by a label.
// Unset if the node is in no such domain.
std::optional<internal::NodeTerm> DomainOf(const internal::Node& node, const std::string& level,
                                           const v1::TopologyConfig& topology);

}  // namespace berth::backends::kubernetes
