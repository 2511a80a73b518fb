#include "bridges/pull/puller.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "base/then.h"
#include "bridges/principal.h"

namespace berth::bridges::pull {
namespace {

// Only in case an event was missed.
constexpr Duration kRunningJobPatience = std::chrono::minutes(1);

v1::Job ForgottenJob(control::JobId id) {
  v1::Job job;
  job.set_id(id);
  job.set_state(v1::Job::failed);
  job.set_message("its record is no longer kept");
  return job;
}

}  // namespace

Puller::Puller(const Context& context, const ServiceNames& names, std::unique_ptr<Session> session)
    : context_(context),
      names_(names),
      config_key_(fmt::format("bridge/{}/config", names.bridge)),
      session_(std::move(session)),
      ledger_(names.bridge, context.stored),
      outbox_(context.loop, names.title, ledger_,
              [this](const std::string& report, const Callback<>& done) {
                const Result<> keys = RefreshKeys();
                if (!keys) return done(keys);
                Deliver(report, done);
              }),
      held_(context),
      secrets_(context) {
  const auto stored = context.stored.settings.find(config_key_);
  if (stored != context.stored.settings.end() && !config_.ParseFromString(stored->second)) {
    LogError("the record {} is damaged", config_key_);
  }
}

void Puller::Attach(control::Service& service, api::Dispatcher& /*dispatcher*/) {
  service_ = &service;
  ledger_.Attach(service.journal());
}

void Puller::Configure(const v1::Config& config) {
  const std::optional<v1::BridgesConfig> own = OwnPart(config);
  const bool was_on = std::exchange(is_on_, own.has_value());
  if (own) {
    config_ = *own;
    service_->journal().Changes().settings[config_key_] = config_.SerializeAsString();
  } else if (!was_on && ledger_.OpenIds().empty() && ledger_.IdsWithReports().empty()) {
    return;
  }
  principal_ = BridgePrincipal(names_.bridge, User());
  if (!watch_) {
    watch_.emplace(loop(), *service_, [this](const v1::Event& event) {
      if (sightings_.erase(event.job_id()) > 0 || event.owner() == principal_.name) Wake();
    });
  }
  outbox_.Restart();
  server_config_ = config;
  Begin();
}

std::string Puller::Problem() const {
  std::vector<std::string> all = OwnProblems();
  all.push_back(Hindrance());
  all.push_back(outbox_.Problem());
  std::vector<std::string> problems;
  for (std::string& problem : all) {
    if (problem.empty() || std::ranges::count(problems, problem) > 0) continue;
    problems.push_back(std::move(problem));
  }
  return problems.empty() ? "" : fmt::format("{}: {}", names_.bridge, Join(problems, "; "));
}

Result<> Puller::RefreshKeys() {
  const Result<Endpoint> endpoint = FindEndpoint();
  if (endpoint) session_->Use(*endpoint);
  // Whoever turns a bridge off may well remove its keys too.
  if (endpoint || (!is_on_ && !session_->endpoint().url.empty())) return {};
  return std::unexpected(endpoint.error());
}

bool Puller::CanSchedule() const {
  return service_->Problem().empty() && (!context_.cluster || own_cluster_.is_current());
}

std::string Puller::Hindrance() const {
  if (!is_on_) return "";
  if (context_.cluster && context_.cluster->observes) {
    return "this server only observes, and takes no work: start it without --observe";
  }
  return CanSchedule() ? "" : "it takes no work while the server cannot schedule";
}

void Puller::Track(std::string& problem, const Result<>& outcome) const {
  if (outcome) return problem.clear();
  if (problem == outcome.error().message) return;
  problem = outcome.error().message;
  LogWarning("{}: {}", names_.title, problem);
}

Item& Puller::Admit(const std::string& id) {
  Item& item = ledger_.Open(id);
  item.set_source(session_->endpoint().url);
  item.set_owner(principal_.name);
  return item;
}

control::Principal Puller::OwnerOf(const Item& item) const {
  return item.owner() == principal_.name ? principal_
                                         : BridgePrincipal(names_.bridge, item.owner());
}

void Puller::Submit(const std::string& id, const Callback<>& done) {
  ledger_.WhenDurable([this, id, done] {
    const Item& item = ledger_.At(id);
    v1::SubmitJobRequest request;
    *request.mutable_job() = item.spec();
    request.set_idempotency_key(item.key());
    const auto note = [this, id, done](const v1::SubmitJobResponse& response) {
      Item& submitted = ledger_.At(id);
      submitted.set_job(response.job().id());
      submitted.clear_spec();
      ledger_.Save(submitted);
      CancelOrphans();
      done({});
    };
    service_->SubmitJob(OwnerOf(item), request, Then(done, note));
  });
}

bool Puller::IsPassing(const Error& error) {
  return error.code == ErrorCode::kUnavailable || error.code == ErrorCode::kInternal;
}

void Puller::ReadJob(const Item& item, Duration patience, const Callback<v1::Job>& done) {
  const control::JobId id = item.job();
  Sighting& sighting = sightings_[id];
  if (sighting.job) {
    const bool rests = sighting.job->state() == v1::Job::running && patience > Duration::zero();
    if (loop().Now() < sighting.time + (rests ? kRunningJobPatience : patience)) {
      return done(*sighting.job);
    }
  }
  v1::JobRequest request;
  request.set_id(id);
  service_->GetJob(OwnerOf(item), request, [this, id, done](Result<v1::Job> job) {
    if (!job && job.error().code == ErrorCode::kNotFound) job = ForgottenJob(id);
    // It is gone if the job has changed meanwhile.
    const auto kept = sightings_.find(id);
    if (job && kept != sightings_.end()) kept->second = {*job, loop().Now()};
    done(std::move(job));
  });
}

void Puller::Cancel(const Item& item, const Callback<>& done) {
  v1::JobIndicesRequest request;
  request.set_id(item.job());
  service_->CancelJob(OwnerOf(item), request, Then(done, [done] { done({}); }));
}

void Puller::Close(Item& item) {
  sightings_.erase(item.job());
  ledger_.Close(item, loop().Now());
  CancelOrphans();
}

}  // namespace berth::bridges::pull
