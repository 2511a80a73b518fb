#include "bridges/clearml/api.h"

#include <utility>

#include "base/text.h"
#include "base/then.h"
#include "net/base64.h"

namespace berth::bridges::clearml {
namespace {

using kube::Quote;

constexpr std::chrono::seconds kTokenLife = std::chrono::days(1);

// From API 2.21 a pop can name its task. An older server refuses this version, as it should.
pull::Call ApiCall(std::string_view action, std::string body,
                   std::string_view type = "application/json") {
  return {"POST",
          fmt::format("/v2.23/{}", action),
          std::move(body),
          {fmt::format("Content-Type: {}", type)}};
}

std::string JsonList(Api::Names items) {
  for (std::string& item : items) item = Quote(item);
  return fmt::format("[{}]", Join(items, ","));
}

std::string ExactPattern(const Api::Names& names) {
  Api::Names choices;
  for (const std::string& name : names) {
    std::string& choice = choices.emplace_back();
    for (const char c : name) {
      if (std::string_view(R"(\^$.|?*+()[]{})").contains(c)) choice += '\\';
      choice += c;
    }
  }
  return fmt::format("^({})$", Join(choices, "|"));
}

int64_t Milliseconds(Time time) {
  return std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
}

std::unexpected<Error> Lacks(std::string_view action, std::string_view field) {
  return Fail(ErrorCode::kUnavailable, "the reply to {} has no {}", action, field);
}

TaskInfo ToTask(kube::Json json) {
  TaskInfo task{.id = json["id"].string(),
                .name = json["name"].string(),
                .parent = json["parent"].string(),
                .status = json["status"].string(),
                .message = json["status_message"].string(),
                .stamp = json["status_changed"].string(),
                .changed = json["status_changed"].time(),
                .last_worker = json["last_worker"].string(),
                .image = std::string(Trim(json["container"]["image"].text())),
                .arguments = json["container"]["arguments"].string(),
                .setup_script = json["container"]["setup_shell_script"].string()};
  // Without a zone, it is UTC.
  if (const auto utc = kube::ParseTimestamp(task.stamp + "Z"); utc && !task.changed) {
    task.changed = Time(Duration(*utc / 1000));
  }
  return task;
}

}  // namespace

void Api::LogIn(bool /*afresh*/, const Callback<Token>& done) {
  const std::string login = net::EncodeBase64(endpoint().access_key + ":" + endpoint().secret_key);
  Conceal(login);
  Exchange(ApiCall("auth.login", fmt::format(R"({{"expiration_sec":{}}})", kTokenLife.count())),
           "Basic " + login, Then(done, [this, done](const pull::Reply& reply) {
             done(MakeToken(reply.data()["token"], Now() + kTokenLife));
           }));
}

bool Api::IsSuccess(kube::Json root) const { return root["meta"]["result_code"].integer() == 200; }

std::string Api::Complaint(kube::Json root) const { return root["meta"]["result_msg"].string(); }

void Api::Tell(const std::string& action, const std::string& body, const Callback<>& done) {
  Send(ApiCall(action, body), Then(done, [done] { done({}); }));
}

void Api::FindQueues(const Names& names, const Callback<std::map<std::string, std::string>>& done) {
  const std::string body =
      fmt::format(R"({{"name":{},"only_fields":["id","name"],"search_hidden":true}})",
                  Quote(ExactPattern(names)));
  Send(ApiCall("queues.get_all", body), Then(done, [done](const pull::Reply& reply) {
         if (!reply.data()["queues"]) return done(Lacks("queues.get_all", "queues"));
         std::map<std::string, std::string> ids;
         for (const kube::Json queue : reply.data()["queues"].items()) {
           ids.emplace(queue["name"].string(), queue["id"].string());
         }
         done(std::move(ids));
       }));
}

void Api::Peek(const std::string& queue, const Callback<std::string>& done) {
  Send(ApiCall("queues.peek_task", fmt::format(R"({{"queue":{}}})", Quote(queue))),
       Then(done, [done](const pull::Reply& reply) { done(reply.data()["task"].string()); }));
}

void Api::IsInQueue(const std::string& queue, const std::string& task, const Callback<bool>& done) {
  const std::string body = fmt::format(
      R"({{"id":[{}],"only_fields":["id","entries"],"search_hidden":true}})", Quote(queue));
  Send(ApiCall("queues.get_all", body), Then(done, [queue, task, done](const pull::Reply& reply) {
         if (!reply.data()["queues"]) return done(Lacks("queues.get_all", "queues"));
         const kube::Json entries = reply.data()["queues"].Find("id", queue)["entries"];
         done(static_cast<bool>(entries.Find("task", task)));
       }));
}

void Api::ReadTasks(const Names& ids, const Callback<Tasks>& done) {
  // An empty list would ask for all.
  if (ids.empty()) return done(Tasks());
  const std::string body =
      fmt::format(R"({{"id":{},"only_fields":{},"search_hidden":true}})", JsonList(ids),
                  JsonList({"id", "name", "parent", "status", "status_message", "status_changed",
                            "last_worker", "container"}));
  Send(ApiCall("tasks.get_all", body), Then(done, [done](const pull::Reply& reply) {
         if (!reply.data()["tasks"]) return done(Lacks("tasks.get_all", "tasks"));
         Tasks tasks;
         for (const kube::Json each : reply.data()["tasks"].items()) {
           tasks.emplace(each["id"].string(), ToTask(each));
         }
         done(std::move(tasks));
       }));
}

void Api::Pop(const std::string& queue, const std::string& task, const Callback<bool>& done) {
  const std::string body = fmt::format(R"({{"queue":{},"task":{}}})", Quote(queue), Quote(task));
  Send(ApiCall("queues.get_next_task", body), Then(done, [task, done](const pull::Reply& reply) {
         done(reply.data()["entry"]["task"].text() == task);
       }));
}

void Api::Move(const std::string& action, const std::string& queue, const std::string& task,
               const Callback<>& done) {
  Tell(action, fmt::format(R"({{"queue":{},"task":{}}})", Quote(queue), Quote(task)), done);
}

void Api::SetStatus(const std::string& task, const std::string& status, const std::string& message,
                    const Callback<>& done) {
  Tell("tasks." + status,
       fmt::format(R"({{"task":{},"force":true,"status_reason":"Berth","status_message":{}}})",
                   Quote(task), Quote(message)),
       done);
}

void Api::SetMessage(const std::string& task, const std::string& message, const Callback<>& done) {
  Tell("tasks.update",
       fmt::format(R"({{"task":{},"status_message":{}}})", Quote(task), Quote(message)), done);
}

std::string Api::LogEvent(const std::string& task, const std::string& worker, bool is_error,
                          const std::string& text, Time now) {
  return fmt::format(
      R"({{"type":"log","level":"{}","task":{},"worker":{},"msg":{},"timestamp":{}}})",
      is_error ? "error" : "info", Quote(task), Quote(worker), Quote(text), Milliseconds(now));
}

void Api::AddEvents(const std::string& lines, const Callback<>& done) {
  Send(ApiCall("events.add_batch", lines, "application/json-lines"),
       Then(done, [done] { done({}); }));
}

void Api::Register(const std::string& worker, const Names& queues, const Callback<>& done) {
  Tell("workers.register",
       fmt::format(R"({{"worker":{},"queues":{}}})", Quote(worker), JsonList(queues)), done);
}

void Api::ReportStatus(const std::string& worker, const Names& queues, const Callback<>& done) {
  Tell("workers.status_report",
       fmt::format(R"({{"worker":{},"queues":{},"timestamp":{}}})", Quote(worker), JsonList(queues),
                   Milliseconds(Now())),
       done);
}

void Api::Unregister(const std::string& worker, const Callback<>& done) {
  Tell("workers.unregister", fmt::format(R"({{"worker":{}}})", Quote(worker)), done);
}

}  // namespace berth::bridges::clearml
