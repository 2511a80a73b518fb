#include "bridges/matrice/matrice_bridge.h"

#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "base/then.h"
#include "bridges/matrice/action.h"
#include "bridges/matrice/reports.h"
#include "schema/config_rules_worker_bridges.h"
#include "schema/job_rules.h"
#include "schema/names.h"

namespace berth::bridges::matrice {
namespace {

using pull::FirstOf;
using pull::Variable;

constexpr pull::ServiceNames kMatrice{.bridge = "matrice",
                                      .title = "Matrice",
                                      .url_variable = "MATRICE_BASE_URL",
                                      .access_key_variable = "MATRICE_ACCESS_KEY_ID",
                                      .secret_key_variable = "MATRICE_SECRET_ACCESS_KEY",
                                      .id_variable = "ACTION_ID",
                                      .timeout = std::chrono::minutes(2)};

constexpr Duration kUsualPollInterval = std::chrono::seconds(10);
// These two are in poll intervals.
constexpr int kRegistryLoginPolls = 30;
constexpr int kRepairPolls = 6;
// With so many unfinished, the rest wait at Matrice.
constexpr size_t kMostOpenActions = 10'000;

template <typename T>
Result<> InVariable(const char* name, const Result<T>& checked) {
  if (checked) return {};
  return Invalid("{}: {}", name, checked.error().message);
}

// Mending the config lets the action run.
bool IsOperatorsFault(const Error& error) {
  return error.code == ErrorCode::kDenied || error.field == "queue" || error.field == "template" ||
         error.field == "pool" || error.field == "time";
}

}  // namespace

MatriceBridge::MatriceBridge(const Context& context)
    : Puller(context, kMatrice, std::make_unique<Api>(context.loop)),
      polling_(context.loop, kMatrice.title, [this](const Callback<>& done) { Poll(done); }),
      following_(context.loop, kMatrice.title,
                 [this](const Callback<>& done) { FollowAll(done); }) {}

std::optional<v1::BridgesConfig> MatriceBridge::OwnPart(const v1::Config& config) const {
  if (!config.bridges().has_matrice()) return std::nullopt;
  v1::BridgesConfig own;
  *own.mutable_matrice() = config.bridges().matrice();
  return own;
}

Result<v1::MatriceConfig> MatriceBridge::Settings() const {
  v1::MatriceConfig settings = config().matrice();
  settings.set_cluster_id(FirstOf({settings.cluster_id(), Variable("CLUSTER_ID")}));
  settings.set_environment(FirstOf({settings.environment(), Variable("ENV"), "prod"}));
  settings.set_namespace_(
      FirstOf({settings.namespace_(), Variable("JOB_NAMESPACE"), "matrice-jobs"}));
  if (const std::string url = Variable(kMatrice.url_variable);
      !url.empty() && !settings.api().has_url()) {
    settings.mutable_api()->set_url(url);
  }
  if (settings.cluster_id().empty()) {
    return Invalid("it lacks the cluster's id: set CLUSTER_ID, or clusterId");
  }
  BERTH_TRY(InVariable("ENV", schema::CheckMatriceEnvironment(settings.environment())));
  BERTH_TRY(InVariable("JOB_NAMESPACE", schema::CheckDnsLabel(settings.namespace_())));
  if (const std::string seconds = Variable("POLL_INTERVAL");
      !seconds.empty() && !settings.has_poll_interval()) {
    if (ParseDuration(seconds + "s").value_or(Duration()) < std::chrono::milliseconds(10)) {
      return Invalid("POLL_INTERVAL: \"{}\" is not a number of seconds above 0: write one like 10",
                     Printable(seconds));
    }
    settings.set_poll_interval(seconds + "s");
  }
  return settings;
}

Result<pull::Endpoint> MatriceBridge::FindEndpoint() const {
  BERTH_ASSIGN(const v1::MatriceConfig settings, Settings());
  return pull::LoadEndpoint(
      kMatrice, settings.api(),
      fmt::format("https://{}.backend.app.matrice.ai", settings.environment()));
}

Duration MatriceBridge::Interval() const {
  return ParseDuration(Settings().value_or(config().matrice()).poll_interval())
      .value_or(kUsualPollInterval);
}

void MatriceBridge::Begin() {
  next_registry_login_ = {};
  polling_.Start(Interval());
  following_.Start(Interval());
}

std::vector<std::string> MatriceBridge::OwnProblems() const {
  if (!polling_.problem().empty()) return {polling_.problem(), item_problem_};
  return {item_problem_, registry_problem_, action_problem_};
}

void MatriceBridge::Deliver(const std::string& report, const Callback<>& done) {
  api().Report(report, done);
}

void MatriceBridge::ShapePod(google::protobuf::Struct& pod_spec) const {
  auto& containers = *(*pod_spec.mutable_fields())["containers"].mutable_list_value();
  auto& main = *containers.add_values()->mutable_struct_value()->mutable_fields();
  main["name"].set_string_value("main");
  main["imagePullPolicy"].set_string_value("Always");
}

void MatriceBridge::Poll(const Callback<>& done) {
  if (!is_on() && ledger().OpenIds().empty()) {
    polling_.Stop();
    registry_problem_ = action_problem_ = "";
    return done({});
  }
  if (const Result<> keys = RefreshKeys(); !keys) return done(keys);
  if (!Hindrance().empty()) return done({});
  RenewRegistryLogin([this, done] {
    const Result<v1::MatriceConfig> settings = Settings();
    if (!is_on() || !settings) return done({});
    if (!HasCluster()) {
      return done(Invalid("actions run in pods: give the server a cluster, or an agent on one"));
    }
    if (ledger().OpenIds().size() >= kMostOpenActions) {
      return done(Invalid("it takes no more actions while {} are unfinished", kMostOpenActions));
    }
    const auto receive = [this, settings = *settings, done](const pull::Reply& reply) {
      if (!reply.data().fields().empty() || !reply.data().literal().empty()) {
        return done(Invalid("the reply to a poll is not a list of actions"));
      }
      Result<> all_received;
      for (const kube::Json action : reply.data().items()) {
        if (const Result<> received = Receive(action, settings); !received) all_received = received;
      }
      Track(action_problem_, all_received);
      ledger().WhenDurable([done] { done({}); });
    };
    api().Poll(settings->cluster_id(), Then(done, receive));
  });
}

// Public images need none, so actions go on without it.
void MatriceBridge::RenewRegistryLogin(const Task& done) {
  if (!context().cluster || loop().Now() < next_registry_login_) return done();
  api().ReadRegistryLogin([this, done](const Result<std::string>& login) {
    if (login) {
      registry_problem_.clear();
      next_registry_login_ = loop().Now() + kRegistryLoginPolls * Interval();
      if (std::exchange(registry_login_, *login) != *login) following_.Wake();
    } else {
      Track(registry_problem_,
            Invalid("cannot get the registry's login: {}", login.error().message));
    }
    done();
  });
}

Result<> MatriceBridge::Receive(kube::Json action, const v1::MatriceConfig& settings) {
  const std::string id = IdOf(action);
  if (id.empty()) {
    return Invalid("an action came without a usable id, and can be neither run nor answered");
  }
  if (pull::Item* known = ledger().Find(id)) {
    // It is remembered for as long as it keeps coming.
    const Time seen(Duration(known->seen_micros()));
    if (known->closed() && loop().Now() > seen + std::chrono::days(1)) Close(*known);
    return {};
  }
  pull::Item& item = Admit(id);
  item.set_key("matrice/" + id);
  if (const Result<> read = ReadAction(action, settings, item); !read) {
    Reject(item, read.error());
    return {};
  }
  ledger().Save(item);
  // It may have been turned off during the poll.
  following_.Start(Interval());
  return {};
}

void MatriceBridge::FollowAll(const Callback<>& done) {
  ledger().Tidy(loop().Now() - pull::Ledger::kMemorySpan);
  const std::vector<std::string> ids = ledger().OpenIds();
  if (!is_on() && ids.empty()) {
    following_.Stop();
    item_problem_.clear();
    return done({});
  }
  std::set<std::string> namespaces;
  if (const Result<v1::MatriceConfig> settings = Settings(); settings && is_on()) {
    namespaces.insert(settings->namespace_());
  }
  for (const std::string& id : ids) namespaces.insert(ledger().At(id).namespace_());
  if (!CanSchedule() || !Hindrance().empty()) namespaces.clear();
  ready_namespaces_.clear();
  const auto prepare = [this](const std::string& name, const Callback<>& next) {
    KeepSecrets(name, Then(next, [this, name, next] {
                  ready_namespaces_.insert(name);
                  next({});
                }));
  };
  const auto follow = [this, ids, done](const Result<>& prepared) {
    pull::ForEach(
        loop(), ids,
        [this](const std::string& id, const Callback<>& next) { Follow(ledger().At(id), next); },
        [this, prepared, done](const Result<>& followed) {
          Track(item_problem_, prepared ? followed : prepared);
          done({});
        });
  };
  pull::ForEach(loop(), {namespaces.begin(), namespaces.end()}, prepare, follow);
}

void MatriceBridge::KeepSecrets(const std::string& name_space, const Callback<>& done) {
  if (const Result<> keys = RefreshKeys(); !keys) return done(keys);
  pull::Secret secret = KeySecret(name_space);
  secret.namespace_manager = "matrice-scheduler";
  const Duration trust = kRepairPolls * Interval();
  secrets().Ensure(secret, trust, Then(done, [this, name_space, trust, done] {
                     if (registry_login_.empty()) return done({});
                     secrets().Ensure({.name_space = name_space,
                                       .name = kRegistrySecret,
                                       .type = "kubernetes.io/dockerconfigjson",
                                       .data = {{".dockerconfigjson", registry_login_}}},
                                      trust, done);
                   }));
}

void MatriceBridge::Follow(pull::Item& item, const Callback<>& done) {
  if (!item.has_spec()) {
    return ReadJob(item, Interval(), Then(done, [this, &item, done](const v1::Job& job) {
                     Tell(item, job);
                     done({});
                   }));
  }
  if (!CanSchedule() || !ready_namespaces_.contains(item.namespace_())) return done({});
  Submit(item.id(),
         [this, &item, done](const Result<>& submitted) { OnSubmitted(item, submitted, done); });
}

void MatriceBridge::OnSubmitted(pull::Item& item, const Result<>& submitted,
                                const Callback<>& done) {
  if (submitted) return Follow(item, done);
  const Error& error = submitted.error();
  if (IsPassing(error)) return done(submitted);
  if (!IsOperatorsFault(error)) {
    Reject(item, error);
    return done({});
  }
  // No job was made, so its key is free for another request.
  schema::ApplyTerms(config().matrice(), *item.mutable_spec());
  item.set_owner(principal().name);
  ledger().Save(item);
  done(Invalid("actions cannot be submitted: {}", error.message));
}

void MatriceBridge::Tell(pull::Item& item, const v1::Job& job) {
  if (item.reported_state().empty()) {
    item.set_reported_state("created");
    outbox().Add(item, "", CreatedReport(item, job));
  }
  const std::optional<Report> report = ProgressReport(item, job, context().install_id);
  if (report && report->state != item.reported_state()) {
    item.set_reported_state(report->state);
    outbox().Add(item, report->topic, report->body);
  }
  if (schema::HasEnded(job.state())) Close(item);
}

void MatriceBridge::Reject(pull::Item& item, const Error& error) {
  std::string text = error.field + (error.field.empty() ? "" : ": ") + error.message;
  if (error.code == ErrorCode::kConflict) text = "it has already run on this cluster";
  text = session().Redact(text);
  LogInfo("Matrice: action {} cannot run: {}", item.id(), text);
  outbox().Add(item, "", ErrorReport(item.id(), "The action cannot run: " + text));
  Close(item);
}

}  // namespace berth::bridges::matrice
