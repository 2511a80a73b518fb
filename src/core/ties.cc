#include "core/ties.h"

#include <algorithm>

#include "core/form.h"

namespace berth::core {

bool RoleTies::Carries(const Mark& mark) const {
  return std::ranges::any_of(marks, [&](const auto& each) { return each.get() == &mark; });
}

bool RoleTies::Demands(Relation::Kind kind, const RoleTies& other) const {
  return std::ranges::any_of(
      bonds, [&](const Bond& bond) { return bond.Demands(kind) && other.Carries(*bond.mark); });
}

uint64_t Ties::Stamp(const Cluster& cluster) const {
  uint64_t stamp = cluster.changes().end();
  for (const RoleTies& role : roles) {
    for (const Bond& bond : role.bonds) stamp += bond.hard() ? bond.mark->changes : 0;
    for (const RoleTies::Volumes& volumes : role.volumes) stamp += volumes.users->changes;
  }
  return stamp;
}

bool Ties::Demands(Relation::Kind kind, const Job& job) const {
  if (!job.form->ties) return false;
  return std::ranges::any_of(job.form->ties->roles, [&](const RoleTies& other) {
    return std::ranges::any_of(roles,
                               [&](const RoleTies& role) { return role.Demands(kind, other); });
  });
}

std::shared_ptr<Ties> Marks::Tie(const std::vector<Role>& roles) {
  const auto tied = [](const Role& role) {
    const Rules& rules = role.rules;
    return !rules.marks.empty() || !rules.relations.empty() || !rules.attachments.empty() ||
           !rules.preferences.empty();
  };
  if (std::ranges::none_of(roles, tied)) return nullptr;
  auto ties = std::make_shared<Ties>();
  for (const Role& role : roles) {
    RoleTies& own = ties->roles.emplace_back();
    const auto carry = [&](const std::shared_ptr<Mark>& mark) {
      if (own.Carries(*mark)) return false;
      own.marks.push_back(mark);
      return true;
    };
    for (const std::string& name : role.rules.marks) carry(Intern("mark " + name));
    for (const Attachment& attachment : role.rules.attachments) {
      const auto users = Intern("resource " + attachment.resource);
      if (carry(users)) own.volumes.push_back({attachment.resource, users.get()});
      ties->hard = true;
    }
    for (const Relation& relation : role.rules.relations) {
      own.bonds.push_back({&relation, Intern("mark " + relation.mark)});
      (own.bonds.back().hard() ? ties->hard : ties->soft) = true;
    }
    ties->soft |= !role.rules.preferences.empty();
  }
  return ties;
}

void Marks::Sweep() {
  erase_if(marks_, [](const auto& entry) { return entry.second.use_count() == 1; });
}

std::shared_ptr<Mark> Marks::Intern(const std::string& name) {
  std::shared_ptr<Mark>& mark = marks_[name];
  if (!mark) mark = std::make_shared<Mark>();
  return mark;
}

void AddCarrier(Job& job, Slot& slot) {
  for (const auto& mark : job.form->ties->roles[slot.role].marks) {
    mark->carriers[slot.node].push_back({&job, &slot});
    ++mark->changes;
  }
}

void RemoveCarrier(const Job& job, const Slot& slot) {
  for (const auto& mark : job.form->ties->roles[slot.role].marks) {
    auto& here = mark->carriers.at(slot.node);
    *std::ranges::find(here, &slot, &Tenant::slot) = here.back();
    here.pop_back();
    if (here.empty()) mark->carriers.erase(slot.node);
    ++mark->changes;
  }
}

}  // namespace berth::core
