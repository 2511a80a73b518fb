#include "backends/remote/errands.h"

#include "control/backend.h"
#include "schema/image_name.h"

namespace berth::remote {
namespace {

constexpr Duration kInspectionPatience = std::chrono::minutes(1);
// The window, and a last piece that was begun within it.
constexpr uint64_t kMostUntakenBytes = 16 * control::kSessionWindow;
constexpr int kMostWarnings = 32;

bool IsPinOf(const std::string& pinned, const std::string& image) {
  return pinned.starts_with(image + "@") && schema::ParseImageName(pinned);
}

}  // namespace

void Errands::OpenSession(const std::string& agent, const internal::Command& command) {
  const uint64_t id = command.session().id();
  Peer* peer = find_(agent);
  if (peer == nullptr || !peer->linked()) {
    return FailSession(id, fmt::format("its agent {} is not connected: try again once `berth "
                                       "agents` shows that it is",
                                       agent));
  }
  sessions_[id].agent = agent;
  peer->Send(command);
}

bool Errands::TakeSessionCommand(const internal::Command& command) {
  const auto found = sessions_.find(command.session().id());
  if (found == sessions_.end()) return false;
  Session& session = found->second;
  session.untaken_bytes -= std::min(command.session().taken(), session.untaken_bytes);
  find_(session.agent)->Send(command);
  if (command.session().has_close()) sessions_.erase(found);
  return true;
}

void Errands::Inspect(const internal::Command& command) {
  const uint64_t job = command.inspect().key().job();
  const std::string& agent = command.inspect().agent();
  Peer* peer = find_(agent);
  if (peer == nullptr || !peer->linked()) return GiveUpInspection(job, agent);
  Inspection& inspection = inspections_[job] = {.agent = agent};
  for (const auto& role : command.inspect().roles()) {
    inspection.images.push_back(role.spec().image());
  }
  inspection.patience =
      loop_.After(kInspectionPatience, [this, job, agent] { GiveUpInspection(job, agent); });
  peer->Send(command);
}

void Errands::SendUploadPart(const internal::Command& command) {
  const internal::UploadPart& part = command.upload_part();
  const auto asked = wanted_.extract({part.upload().owner(), part.upload().id(), part.offset()});
  if (!asked) return;
  for (const std::string& agent : asked.mapped()) {
    if (Peer* peer = find_(agent)) peer->Send(command);
  }
}

void Errands::OnSessionEvent(Peer& peer, internal::Event& event) {
  const uint64_t id = event.session().id();
  const auto found = sessions_.find(id);
  if (found == sessions_.end() || found->second.agent != peer.name()) return;
  const v1::SessionOutput& output = event.session().output();
  found->second.untaken_bytes += output.out().size() + output.err().size();
  if (found->second.untaken_bytes > kMostUntakenBytes) {
    internal::Command close;
    close.mutable_session()->set_id(id);
    close.mutable_session()->set_close(true);
    TakeSessionCommand(close);
    return FailSession(id, fmt::format("agent {} sent more than it may", peer.name()));
  }
  if (event.session().has_failure() || output.has_exit_code()) sessions_.erase(found);
  emit_(std::move(event));
}

void Errands::OnInspected(const Peer& peer, internal::Event& event) {
  internal::Inspected& inspected = *event.mutable_inspected();
  const auto found = inspections_.find(inspected.job());
  if (found == inspections_.end() || found->second.agent != peer.name()) return;
  // The job may yet run somewhere else, so an agent can pin its image but not change it.
  const std::vector<std::string>& images = found->second.images;
  for (int i = 0; i < inspected.images_size(); ++i) {
    if (i >= std::ssize(images) || !IsPinOf(inspected.images(i), images[i])) {
      inspected.set_images(i, "");
    }
  }
  for (internal::Demand& demand : *inspected.mutable_admitted()) Bound(demand);
  while (inspected.warnings_size() > kMostWarnings) inspected.mutable_warnings()->RemoveLast();
  if (!inspected.reason().empty() && inspected.reason() != "image_refused") {
    inspected.set_reason("pod_refused");
  }
  inspections_.erase(found);
  emit_(std::move(event));
}

void Errands::OnUploadWanted(const Peer& peer, const internal::UploadPart& wanted) {
  if (wanted.offset() >= wanted.upload().size()) return;
  const PartId id{wanted.upload().owner(), wanted.upload().id(), wanted.offset()};
  const auto is_asker = [&peer](const auto& entry) { return entry.second.contains(peer.name()); };
  if (std::ranges::count_if(wanted_, is_asker) >= kMostPartsAtOnce) return;
  std::set<std::string>& askers = wanted_[id];
  const bool is_first = askers.empty();
  askers.insert(peer.name());
  if (!is_first) return;
  internal::Event event;
  *event.mutable_upload_wanted()->mutable_upload() = wanted.upload();
  event.mutable_upload_wanted()->set_offset(wanted.offset());
  emit_(std::move(event));
}

void Errands::OnUnlinked(const Peer& peer) {
  std::erase_if(sessions_, [&](const auto& entry) {
    if (entry.second.agent != peer.name()) return false;
    FailSession(entry.first,
                fmt::format("the link to agent {} was cut; the job itself goes on", peer.name()));
    return true;
  });
  for (auto& [part, askers] : wanted_) askers.erase(peer.name());
  for (auto each = inspections_.begin(); each != inspections_.end();) {
    const auto& [job, inspection] = *each++;
    if (inspection.agent == peer.name()) GiveUpInspection(job, peer.name());
  }
}

void Errands::FailSession(uint64_t id, std::string why) {
  internal::Event event;
  event.mutable_session()->set_id(id);
  event.mutable_session()->set_failure(std::move(why));
  emit_(std::move(event));
}

void Errands::GiveUpInspection(uint64_t job, const std::string& agent) {
  internal::Event event;
  event.mutable_inspected()->set_job(job);
  event.mutable_inspected()->add_warnings(
      fmt::format("its images and pods are not checked: agent {} did not answer", agent));
  inspections_.erase(job);
  emit_(std::move(event));
}

}  // namespace berth::remote
