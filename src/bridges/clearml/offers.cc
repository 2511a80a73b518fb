// The part of ClearmlBridge that decides whose turn it is, and makes their jobs.

#include <google/protobuf/util/message_differencer.h>

#include <utility>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/then.h"
#include "bridges/clearml/clearml_bridge.h"
#include "bridges/clearml/task_job.h"
#include "bridges/pull/label_value.h"
#include "schema/config_rules.h"
#include "schema/config_rules_worker_bridges.h"

namespace berth::bridges::clearml {
namespace {

std::string BerthQueueOf(const v1::ClearmlQueue& terms) {
  return terms.has_queue() ? terms.queue() : std::string(schema::kDefaultQueue);
}

bool CountsAsPod(const internal::ClearmlRun& run) {
  if (run.phase() == internal::ClearmlRun::DROPPED) return run.has_attempt();
  return run.phase() != internal::ClearmlRun::OFFERED;
}

bool IsOnItsWayBack(const internal::ClearmlRun& run) {
  return run.phase() == internal::ClearmlRun::HALTING ||
         run.phase() == internal::ClearmlRun::ENQUEUING;
}

bool IsBeingTaken(const internal::ClearmlRun& run) {
  return run.phase() == internal::ClearmlRun::CLAIMING ||
         (run.phase() == internal::ClearmlRun::TAKEN && !run.has_attempt());
}

}  // namespace

void ClearmlBridge::GiveTurns() {
  uint32_t pods = 0;
  std::set<std::string> awaiting_return;
  for (const std::string& id : ledger().OpenIds()) {
    if (notes_[id].is_over) continue;
    const internal::ClearmlRun& run = ledger().At(id).run();
    if (CountsAsPod(run)) ++pods;
    if (IsOnItsWayBack(run)) awaiting_return.insert(run.queue_id());
    if (IsBeingTaken(run)) sight_.unsettled.insert(BerthQueueOf(run.terms()));
  }
  // By Berth queue: the ClearML queue whose turn it is.
  std::map<std::string, std::string> turns;
  for (Head& head : sight_.heads) {
    const pull::Item* item = ledger().Find(head.task);
    const bool is_counted = item != nullptr && !item->closed() && CountsAsPod(item->run());
    // One that cannot start as things stand holds up no other queue.
    const bool is_stuck =
        (shelved_.contains(head.task) || (item != nullptr && item->run().unfit())) &&
        (item == nullptr || held().Find(item->job()) == nullptr);
    const std::string queue = BerthQueueOf(head.terms);
    if (turns.contains(queue)) {
      head.obstacle = fmt::format("the queue {} goes first", turns.at(queue));
    } else if (!is_counted && settings().has_max_pods() && pods >= settings().max_pods()) {
      head.obstacle =
          fmt::format("{} runs at most {} at once", Worker(), Count(settings().max_pods(), "task"));
    } else if (!is_stuck) {
      turns[queue] = head.terms.name();
      if (!is_counted) ++pods;
    }
    if (head.obstacle.empty() && !is_counted && awaiting_return.contains(head.queue_id)) {
      head.obstacle = "a task that was interrupted goes first";
    }
    // Its job is made anew if it has been moved, or its queue's settings have changed.
    if (item != nullptr && !item->closed() && head.obstacle.empty() &&
        !google::protobuf::util::MessageDifferencer::Equals(item->run().terms(), head.terms)) {
      head.obstacle = "its queue's settings have changed";
    }
  }
}

void ClearmlBridge::ServeHead(const Head& head, const Callback<>& done) {
  const TaskInfo* task = sight_.Find(head.task);
  const pull::Item* item = ledger().Find(head.task);
  if (task == nullptr || task->status != "queued") {
    // Seen once, it may only have been taken since the peek.
    if (!std::exchange(notes_[head.task].was_stray_head, true)) return done({});
    LogInfo("ClearML: removing task {} from the queue {}, since it is {}", Printable(head.task),
            head.terms.name(), task == nullptr ? "deleted" : Printable(task->status));
    notes_[head.task].was_stray_head = false;
    rounds_.Wake();
    return api().Move("queues.remove_task", head.queue_id, head.task, done);
  }
  notes_[head.task].was_stray_head = false;
  // What was read of a task that was closed in this round is out of date.
  if (item != nullptr && (!item->closed() || sight_.closed.contains(head.task))) return done({});
  if (sight_.unsettled.contains(BerthQueueOf(head.terms))) return done({});
  if (!head.obstacle.empty()) {
    return Say(head.task, head.obstacle, "Waiting for Berth: " + head.obstacle, done);
  }
  Offer(head, *task, [this, id = head.task, done](const Result<>& offered) {
    if (offered) return done({});
    Shelve(id, offered.error(), done);
  });
}

void ClearmlBridge::Shelve(const std::string& id, const Error& error, const Callback<>& done) {
  if (!IsPassing(error)) shelved_.insert(id);
  Say(id, "shelved", "Waiting for Berth's operator: " + error.message,
      [error, done](const Result<>& /*said*/) { done(std::unexpected(error)); });
}

void ClearmlBridge::Offer(const Head& head, const TaskInfo& task, const Callback<>& done) {
  pull::Item draft;
  draft.set_id(task.id);
  draft.set_owner(principal().name);
  draft.mutable_run()->set_queue_id(head.queue_id);
  draft.mutable_run()->set_stamp(task.stamp);
  *draft.mutable_run()->mutable_terms() = head.terms;
  for (const auto& [label, value] :
       {std::pair("clearml-task-id", task.id), std::pair("clearml-parent-task-id", task.parent),
        std::pair("clearml-agent-queue", head.queue_id),
        std::pair("clearml-agent-queue-name", head.terms.name())}) {
    if (!value.empty()) (*draft.mutable_labels())[label] = pull::ToLabelValue(value);
  }

  v1::ClearmlQueue terms = head.terms;
  const std::string image = pull::Variable("CLEARML_DOCKER_IMAGE");
  if (!terms.has_processes()) {
    terms.set_processes(!HasCluster() && task.image.empty() && image.empty() && !terms.has_image());
  }
  if (!terms.processes() && !terms.has_image() && !image.empty()) terms.set_image(image);
  std::map<std::string, std::string> variables = {
      {"CLEARML_TASK_ID", task.id},
      {"CLEARML_WORKER_ID", Worker() + ":" + task.id},
      {"CLEARML_API_HOST", session().endpoint().url},
      {"CLEARML_WEB_HOST",
       pull::FirstOf({settings().web_url(), pull::Variable("CLEARML_WEB_HOST")})},
      {"CLEARML_FILES_HOST",
       pull::FirstOf({settings().files_url(), pull::Variable("CLEARML_FILES_HOST")})}};
  std::erase_if(variables, [](const auto& variable) { return variable.second.empty(); });

  const Result<TaskJob> job = ToJob(task, terms, variables);
  if (!job) {
    draft.set_refusal(job.error().message);
    return Record(draft, done);
  }
  *draft.mutable_spec() = job->spec;
  draft.mutable_remarks()->Assign(job->remarks.begin(), job->remarks.end());
  const int64_t most = schema::ParseGpuRange(terms.gpus()).value_or(schema::GpuRange()).most;
  KeepSecret(terms.queue(), Then(done, [this, draft, most, done] {
               ChooseGpus(draft, most, Then(done, [this, done](const pull::Item& chosen) {
                            Record(chosen, done);
                          }));
             }));
}

// The most with which it starts now, or else the least. A fault of the config is a failure, so that
// the task stays in its queue.
void ClearmlBridge::ChooseGpus(const pull::Item& draft, int64_t gpu_milli,
                               const Callback<pull::Item>& done) {
  const schema::GpuRange range =
      schema::ParseGpuRange(draft.run().terms().gpus()).value_or(schema::GpuRange());
  pull::Item item = draft;
  if (gpu_milli > 0) item.mutable_spec()->set_gpus(FormatMilli(gpu_milli));
  const auto judge = [this, item, range, gpu_milli, done](const Result<bool>& starts) mutable {
    if (!starts && IsPassing(starts.error())) return done(std::unexpected(starts.error()));
    if (!starts.value_or(false) && gpu_milli > range.least) {
      return ChooseGpus(item, gpu_milli - kMilli, done);
    }
    // Whether a job fits is the same for all of a queue's tasks, and no reason to fail them.
    const bool has_tried_all = item.spec().wait_for_nodes();
    item.mutable_spec()->set_wait_for_nodes(true);
    if (starts) {
      item.mutable_run()->set_unfit(has_tried_all);
      item.mutable_run()->set_may_grow(!*starts && range.most > range.least);
      return done(item);
    }
    if (!has_tried_all) return ChooseGpus(item, gpu_milli, done);
    const Error& error = starts.error();
    const std::string text = error.field + (error.field.empty() ? "" : ": ") + error.message;
    if (!IsTasksFault(error, item)) {
      const bool lacks_engine = error.field == "image" && !RunsImages(item.run().terms().pool());
      return done(
          Fail(ErrorCode::kRefused, "the tasks of {} cannot be submitted: {}{}",
               item.run().terms().name(), text,
               lacks_engine ? ". To do without images, give the queue processes: true" : ""));
    }
    item.clear_spec();
    item.set_refusal(text);
    done(item);
  };
  Try(item, item.spec(), judge);
}

bool ClearmlBridge::IsTasksFault(const Error& error, const pull::Item& item) const {
  if (error.field.starts_with("env") || error.field.starts_with("command")) return true;
  const TaskInfo* task = sight_.Find(item.id());
  const v1::ClearmlQueue& terms = item.run().terms();
  return error.field == "image" && !terms.processes() && RunsImages(terms.pool()) &&
         task != nullptr && task->image == item.spec().image();
}

void ClearmlBridge::Try(const pull::Item& item, const v1::JobSpec& spec,
                        const Callback<bool>& done) {
  v1::SubmitJobRequest request;
  *request.mutable_job() = spec;
  request.set_dry_run(true);
  service().SubmitJob(OwnerOf(item), request,
                      Then(done, [done](const v1::SubmitJobResponse& response) {
                        done(!response.placement().empty());
                      }));
}

void ClearmlBridge::Record(const pull::Item& draft, const Callback<>& done) {
  pull::Item& item = Admit(draft.id());
  item.MergeFrom(draft);
  // A task may be offered many times, though never twice at once.
  item.set_key(fmt::format("clearml/{}/{}", pull::ToLabelValue(item.id()),
                           loop().Now().time_since_epoch().count()));
  ledger().Save(item);
  rounds_.Wake();
  if (item.has_spec()) return Advance(item.id(), done);
  done({});
}

}  // namespace berth::bridges::clearml
