#include "backends/kubernetes/pod_rule_reader.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/text.h"

namespace berth::backends::kubernetes {
namespace {

using internal::Relation;
using kube::Json;

constexpr std::string_view kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr std::string_view kPreferred = "preferredDuringSchedulingIgnoredDuringExecution";
constexpr std::string_view kEveryAddress = "0.0.0.0";

bool IsBound(Json pod) { return !pod["spec"]["nodeName"].text().empty(); }

std::string_view TextOr(Json text, std::string_view otherwise) {
  return text.text().empty() ? otherwise : text.text();
}

// The ports of its containers and sidecars that are opened on the node.
std::vector<Json> HostPorts(Json spec) {
  std::vector<Json> ports;
  const auto add = [&](Json container) {
    for (const Json port : container["ports"].items()) {
      if (port["hostPort"].integer() > 0) ports.push_back(port);
    }
  };
  for (const Json container : spec["containers"].items()) add(container);
  for (const Json container : spec["initContainers"].items()) {
    if (container["restartPolicy"].text() == "Always") add(container);
  }
  return ports;
}

// A field that a later Kubernetes adds may be a hard rule.
Result<> OnlyFields(Json object, std::string_view name,
                    std::initializer_list<std::string_view> known) {
  for (const auto& [field, value] : object.fields()) {
    if (value && std::ranges::count(known, field) == 0) {
      return Invalid("Berth does not support the field {} of {}", field, name);
    }
  }
  return {};
}

// Whether the field, which has two values, has `other` instead of `usual`.
Result<bool> Departs(Json object, std::string_view field, std::string_view usual,
                     std::string_view other) {
  const std::string_view value = TextOr(object[field], usual);
  if (value != usual && value != other) {
    return Invalid("Berth does not support {}: {}", field, value);
  }
  return value == other;
}

std::string TextOf(const PodTerm& term) {
  std::string text = fmt::format("{} in [{}]", term.selector.Text(), Join(term.namespaces, ","));
  if (!term.namespace_selector.missing()) text += " or " + term.namespace_selector.Text();
  return text;
}

class Reader {
 public:
  explicit Reader(Json pod)
      : pod_(pod), spec_(pod["spec"]), name_space_(pod["metadata"]["namespace"].string()) {}

  PodWishes Read() && {
    ReadPorts();
    const Json affinity = spec_["affinity"];
    for (const Json term : affinity["podAntiAffinity"][kRequired].items()) Note(Repel(term));
    if (IsBound(pod_)) return std::move(wishes_);

    for (const auto& [key, value] : spec_["nodeSelector"].fields()) {
      (*rules().mutable_node_selector())[std::string(key)] = value.string();
    }
    for (const Json toleration : spec_["tolerations"].items()) Note(Tolerate(toleration));
    Note(OnlyFields(affinity, "affinity", {"nodeAffinity", "podAffinity", "podAntiAffinity"}));
    for (const auto& [name, part] : affinity.fields()) {
      Note(OnlyFields(part, name, {kRequired, kPreferred}));
    }
    Note(ReadNodeAffinity(affinity["nodeAffinity"]));
    Note(ReadPodAffinity(affinity["podAffinity"], Relation::TOGETHER));
    Note(ReadPodAffinity(affinity["podAntiAffinity"], Relation::APART));
    for (const Json each : spec_["topologySpreadConstraints"].items()) Note(Spread(each));
    return std::move(wishes_);
  }

 private:
  internal::PodRules& rules() { return wishes_.rules; }

  void Note(const Result<>& result) {
    if (!result && wishes_.problem.empty()) wishes_.problem = result.error().message;
  }

  void Carry(const std::string& mark) {
    if (std::ranges::count(rules().marks(), mark) == 0) rules().add_marks(mark);
  }

  Relation& Relate(Relation::Kind kind, const std::string& mark, const std::string& source) {
    Relation& relation = *rules().add_relations();
    relation.set_kind(kind);
    relation.set_mark(mark);
    relation.set_source(source);
    return relation;
  }

  // Gives the mark of the pods that match all the terms.
  std::string Select(std::vector<PodTerm> terms, bool without_terminating = false) {
    std::string mark = without_terminating ? "live pods" : "pods";
    for (const PodTerm& term : terms) mark += "; " + TextOf(term);
    wishes_.selections.push_back({mark, std::move(terms), without_terminating});
    return mark;
  }

  // Every user of a port carries one mark for the port, and one for the port on its address.
  void ReadPorts() {
    for (const Json port : HostPorts(spec_)) {
      const std::string name = fmt::format("host port {}/{}", port["hostPort"].integer(),
                                           TextOr(port["protocol"], "TCP"));
      const auto on = [&](std::string_view address) { return fmt::format("{} {}", name, address); };
      const auto avoid = [&](const std::string& mark) {
        if (!IsBound(pod_)) Relate(Relation::APART, mark, name).set_scope(Relation::NODE);
      };
      const std::string_view address = TextOr(port["hostIP"], kEveryAddress);
      Carry(name);
      Carry(on(address));
      avoid(address == kEveryAddress ? name : on(address));
      if (address != kEveryAddress) avoid(on(kEveryAddress));
    }
  }

  Result<> Tolerate(Json toleration) {
    if (const auto known = Departs(toleration, "operator", "Equal", "Exists"); !known) {
      return Invalid("{} in a toleration", known.error().message);
    }
    v1::Toleration& added = *rules().add_tolerations();
    added.set_key(toleration["key"].string());
    added.set_operator_(std::string(TextOr(toleration["operator"], "Equal")));
    added.set_value(toleration["value"].string());
    added.set_effect(toleration["effect"].string());
    return {};
  }

  Result<> ReadNodeAffinity(Json affinity) {
    if (const Json required = affinity[kRequired]) {
      BERTH_ASSIGN(auto constraint, ReadNodeSelector(required, "its node affinity"));
      constraint.set_is_affinity(true);
      *rules().add_constraints() = std::move(constraint);
    }
    for (const Json preferred : affinity[kPreferred].items()) {
      BERTH_ASSIGN(auto term, ReadNodeTerm(preferred["preference"]));
      internal::NodePreference& preference = *rules().add_preferences();
      preference.set_weight(WeightOf(preferred));
      *preference.mutable_term() = std::move(term);
    }
    return {};
  }

  static int32_t WeightOf(Json preferred) {
    return static_cast<int32_t>(std::clamp<int64_t>(preferred["weight"].integer(), 1, 100));
  }

  // The API server has already merged `matchLabelKeys` and `mismatchLabelKeys` into the selector.
  Result<PodTerm> ReadTerm(Json term) const {
    BERTH_TRY(OnlyFields(term, "a pod affinity term",
                         {"labelSelector", "namespaces", "namespaceSelector", "topologyKey",
                          "matchLabelKeys", "mismatchLabelKeys"}));
    PodTerm read;
    BERTH_ASSIGN(read.selector, LabelSelector::Read(term["labelSelector"]));
    BERTH_ASSIGN(read.namespace_selector, LabelSelector::Read(term["namespaceSelector"]));
    for (const Json name : term["namespaces"].items()) read.namespaces.push_back(name.string());
    std::ranges::sort(read.namespaces);
    if (read.namespaces.empty() && read.namespace_selector.missing()) {
      read.namespaces = {name_space_};
    }
    return read;
  }

  Result<> Repel(Json term) {
    BERTH_ASSIGN(PodTerm read, ReadTerm(term));
    Relation relation;
    relation.set_kind(Relation::APART);
    relation.set_topology_key(term["topologyKey"].string());
    relation.set_mark(fmt::format("repels by {}; {}", relation.topology_key(), TextOf(read)));
    relation.set_source(fmt::format("another pod's anti-affinity to {} by {}", read.selector.Text(),
                                    relation.topology_key()));
    Carry(relation.mark());
    wishes_.selections.push_back(
        {.mark = relation.mark(), .all_of = {std::move(read)}, .imposes = relation});
    return {};
  }

  Result<> ReadPodAffinity(Json affinity, Relation::Kind kind) {
    const std::vector<Json> required = affinity[kRequired].items();
    // One pod must match all the terms of an affinity, while each of an anti-affinity stands alone.
    if (kind == Relation::TOGETHER && !required.empty()) BERTH_TRY(AddTerms(required, kind, 0));
    for (const Json& term : required) {
      if (kind == Relation::APART) BERTH_TRY(AddTerms({&term, 1}, kind, 0));
    }
    for (const Json preferred : affinity[kPreferred].items()) {
      BERTH_TRY(AddTerms(std::array{preferred["podAffinityTerm"]}, kind, WeightOf(preferred)));
    }
    return {};
  }

  Result<> AddTerms(std::span<const Json> terms, Relation::Kind kind, int32_t weight) {
    std::vector<PodTerm> all_of;
    for (const Json term : terms) {
      BERTH_ASSIGN(all_of.emplace_back(), ReadTerm(term));
    }
    const std::string mark = Select(all_of);
    for (size_t i = 0; i < terms.size(); ++i) {
      const std::string key = terms[i]["topologyKey"].string();
      const std::string source =
          fmt::format("its {}affinity to {} by {}", kind == Relation::APART ? "anti-" : "",
                      all_of[i].selector.Text(), key);
      Relation& relation = Relate(kind, mark, source);
      relation.set_topology_key(key);
      relation.set_weight(weight);
    }
    return {};
  }

  Result<> Spread(Json constraint) {
    BERTH_TRY(
        OnlyFields(constraint, "a topology spread constraint",
                   {"maxSkew", "topologyKey", "whenUnsatisfiable", "labelSelector", "minDomains",
                    "nodeAffinityPolicy", "nodeTaintsPolicy", "matchLabelKeys"}));
    BERTH_ASSIGN(const bool soft,
                 Departs(constraint, "whenUnsatisfiable", "DoNotSchedule", "ScheduleAnyway"));
    BERTH_ASSIGN(const bool ignores_affinity,
                 Departs(constraint, "nodeAffinityPolicy", "Honor", "Ignore"));
    BERTH_ASSIGN(const bool honors_taints,
                 Departs(constraint, "nodeTaintsPolicy", "Ignore", "Honor"));
    BERTH_ASSIGN(LabelSelector selector, LabelSelector::Read(constraint["labelSelector"]));
    for (const Json key : constraint["matchLabelKeys"].items()) {
      if (const Json value = pod_["metadata"]["labels"][key.text()]) {
        selector.Require({.key = key.string(), .values = {value.string()}});
      }
    }
    // Here, kube-scheduler counts no pod for an empty selector.
    if (selector.requirements().empty()) selector = {};
    const std::string key = constraint["topologyKey"].string();
    const std::string mark = Select({{.namespaces = {name_space_}, .selector = selector}}, true);
    Relation& relation = Relate(Relation::SPREAD, mark, "its topology spread over " + key);
    relation.set_topology_key(key);
    relation.set_weight(soft ? 1 : 0);
    relation.set_max_skew(static_cast<int32_t>(constraint["maxSkew"].integer()));
    relation.set_min_domains(static_cast<int32_t>(constraint["minDomains"].integer()));
    relation.set_ignores_affinity(ignores_affinity);
    relation.set_honors_taints(honors_taints);
    return {};
  }

  Json pod_;
  Json spec_;
  std::string name_space_;
  PodWishes wishes_;
};

}  // namespace

bool Selection::needs_namespace_labels() const {
  return std::ranges::any_of(
      all_of, [](const PodTerm& term) { return !term.namespace_selector.requirements().empty(); });
}

PodWishes ReadWishes(Json pod) { return Reader(pod).Read(); }

std::string WishesKey(Json pod) {
  const Json spec = pod["spec"];
  std::string key;
  const auto add = [&](std::string_view name, Json part) {
    if (part) part.AppendTo(key += name);
  };
  for (const Json port : HostPorts(spec)) add("port", port);
  if (IsBound(pod)) {
    add("repels", spec["affinity"]["podAntiAffinity"][kRequired]);
  } else {
    for (const std::string_view name :
         {"nodeSelector", "tolerations", "affinity", "topologySpreadConstraints"}) {
      add(name, spec[name]);
    }
    for (const Json constraint : spec["topologySpreadConstraints"].items()) {
      for (const Json label : constraint["matchLabelKeys"].items()) {
        add(label.text(), pod["metadata"]["labels"][label.text()]);
      }
    }
  }
  if (!key.empty()) add(IsBound(pod) ? "bound in" : "waits in", pod["metadata"]["namespace"]);
  return key;
}

}  // namespace berth::backends::kubernetes
