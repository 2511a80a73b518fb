#include "monitor/letter.h"
#include "monitor/testing/monitor_fixture.h"
#include "schema/webhook_rules.h"

namespace berth::monitor {
namespace {

using namespace std::chrono_literals;
using control::JobId;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class WebhooksTest : public MonitorTest {
 protected:
  void Use(std::string_view webhooks) {
    const Result<> configured = Configure(fmt::format(
        R"({{"queues": [{{"name": "org"}}, {{"name": "team", "parent": "org"}}], "webhooks": [{}]}})",
        webhooks));
    ASSERT_TRUE(configured) << configured.error().message;
  }

  void RunJob(std::string_view fields = "", const std::string& end = "exit_code: 0") {
    Ended(Submit(fields), 0, end);
    backend_.commands.clear();
  }

  // Answers the tries that are under way, and names their receivers.
  std::vector<std::string> Reply(const Result<Receipt>& receipt = Receipt{200}) {
    std::vector<std::string> receivers;
    for (const HeldCourier::Try& each : std::exchange(courier_.tries, {})) {
      receivers.push_back(each.notice.url().empty() ? each.notice.webhook() : each.notice.url());
      each.done(receipt);
    }
    loop_->RunReady();
    return receivers;
  }

  size_t StoredNotices() const {
    return std::ranges::count_if(
        disk_.settings, [](const auto& each) { return each.first.starts_with("webhook/"); });
  }

  static constexpr const char* kAll = R"({"name": "all", "url": "http://127.0.0.1:1/"})";
  static constexpr const char* kOwn = R"({"name": "own", "urlPrefix": "http://127.0.0.1:1/u/"})";
};

TEST_F(WebhooksTest, ChoosesByQueueStateAndRequest) {
  Use(R"({"name": "org", "url": "http://127.0.0.1:1/", "queues": "org"},
         {"name": "bad", "url": "http://127.0.0.1:1/", "notifyOn": "failed"},
         {"name": "chat", "url": "http://127.0.0.1:1/", "onRequest": true})");
  RunJob();
  EXPECT_THAT(Reply(), IsEmpty());
  RunJob(R"("queue": "team")", "exit_code: 1");
  EXPECT_THAT(Reply(), UnorderedElementsAre("org", "bad"));
  RunJob(R"("queue": "team", "notify": "chat,org,chat")");
  EXPECT_THAT(Reply(), UnorderedElementsAre("org", "chat"));
  RunJob(R"("notify": "chat,bad", "notifyOn": "cancelled")", "exit_code: 1");
  EXPECT_THAT(Reply(), ElementsAre("bad"));
  EXPECT_EQ(StoredNotices(), 0);

  EXPECT_THAT(TrySubmit(R"("notify": "org")").error().message, HasSubstr("choose bad or chat"));
  EXPECT_EQ(TrySubmit(R"("notifyOn": "failed")").error().field, "notifyOn");
  EXPECT_EQ(TrySubmit(R"("notify": "chat", "notifyOn": "done")").error().field, "notifyOn");
}

TEST_F(WebhooksTest, AJobsUrlMustStayBelowAPrefix) {
  Use(kOwn);
  for (const char* url :
       {"http://127.0.0.1:1/u", "http://127.0.0.1:11/u/a", "https://127.0.0.1:1/u/a",
        "http://127.0.0.1:1/u/../a", "http://127.0.0.1:1/u/%2E%2e/a", "http://127.0.0.1:1/u/a%2fb",
        "http://127.0.0.1:1/u/%252e", "http://127.0.0.1:1/u/a b", "http://127.0.0.1:1/u/a\\\\b",
        "http://127.0.0.1:1/u/a\\r\\nX:y", "file:///u/", "own"}) {
    const auto refused = TrySubmit(fmt::format(R"("notify": "{}")", url));
    ASSERT_FALSE(refused) << url;
    EXPECT_EQ(refused.error().field, "notify");
  }
  RunJob(R"("notify": "http://127.0.0.1:1/u/a.b?to=%2F")");
  EXPECT_THAT(Reply(), ElementsAre("http://127.0.0.1:1/u/a.b?to=%2F"));
}

TEST_F(WebhooksTest, ANoticeIsStoredWithTheEndAndOutlivesACrash) {
  Use(kAll);
  const JobId job = Submit();
  store_->SetStalled(true);
  Ended(job);
  EXPECT_THAT(courier_.tries, IsEmpty());
  store_->SetStalled(false);
  loop_->RunReady();
  ASSERT_EQ(courier_.tries.size(), 1);
  const std::string id = courier_.tries[0].notice.id();

  Crash();
  ASSERT_EQ(courier_.tries.size(), 1);
  EXPECT_EQ(courier_.tries[0].notice.id(), id);
  Reply();
  Crash();
  EXPECT_THAT(courier_.tries, IsEmpty());
}

TEST_F(WebhooksTest, BacksOffAndGivesUp) {
  Use(R"({"name": "all", "url": "http://127.0.0.1:1/", "giveUpAfter": "20m"})");
  RunJob();
  std::vector<int> seconds;
  for (int second = 0; second < 1500; ++second) {
    if (!Reply(Receipt{second % 2 == 0 ? 302 : 500}).empty()) seconds.push_back(second);
    loop_->Advance(1s);
  }
  EXPECT_THAT(seconds, ElementsAre(0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 811, 1111));
  EXPECT_EQ(StoredNotices(), 0);
  EXPECT_EQ(Value("berth_webhook_failures_total{webhook='all'}"), 12);
  EXPECT_EQ(Value("berth_webhook_drops_total{webhook='all'}"), 1);
  EXPECT_THAT(monitor_->WebhookProblems(), ElementsAre(HasSubstr("status 500")));

  RunJob();
  Reply();
  EXPECT_THAT(monitor_->WebhookProblems(), IsEmpty());
}

TEST_F(WebhooksTest, HeedsRetryAfterAndGone) {
  Use(kAll);
  RunJob();
  Reply(Receipt{429, 30s});
  RunJob();
  loop_->Advance(29s);
  EXPECT_THAT(courier_.tries, IsEmpty());
  loop_->Advance(1s);
  EXPECT_EQ(Reply(Receipt{410}).size(), 2);
  EXPECT_EQ(StoredNotices(), 0);
}

TEST_F(WebhooksTest, OneUsersHangingReceiverHoldsUpNobodyElse) {
  Use(kOwn);
  for (size_t i = 0; i < Webhooks::kMostWaitingForUser + 2; ++i) {
    RunJob(R"("notify": "http://127.0.0.1:1/u/hangs")");
  }
  EXPECT_EQ(courier_.tries.size(), Webhooks::kMostInFlight);
  EXPECT_EQ(StoredNotices(), Webhooks::kMostWaitingForUser);
  EXPECT_EQ(Value("berth_webhook_drops_total{webhook='own'}"), 2);

  courier_.tries.clear();
  caller_.name = "grace";
  RunJob(R"("notify": "http://127.0.0.1:1/u/works")");
  EXPECT_THAT(Reply(), ElementsAre("http://127.0.0.1:1/u/works"));
}

TEST_F(WebhooksTest, SendsNothingThatTheConfigNoLongerAllows) {
  Use(kOwn);
  RunJob(R"("notify": "http://127.0.0.1:1/u/a")");
  const JobId later = Submit(R"("notify": "http://127.0.0.1:1/u/a")");
  Reply(Receipt{500});
  Use(R"({"name": "own", "urlPrefix": "http://127.0.0.1:1/v/"})");
  Ended(later);
  loop_->Advance(1min);
  EXPECT_THAT(courier_.tries, IsEmpty());
  EXPECT_EQ(StoredNotices(), 0);
}

TEST_F(WebhooksTest, AnArrayAndAJobThatRetriesAreToldOfOnce) {
  Use(kAll);
  const JobId array = Submit(R"("array": "0-2")");
  for (JobId task = array + 1; task <= array + 3; ++task) Ended(task, 0, "exit_code: 0");
  ASSERT_EQ(courier_.tries.size(), 1);
  EXPECT_EQ(courier_.tries[0].notice.job().array().succeeded().count(), 3);
  Reply();

  const JobId job = Submit(R"("retries": 1)");
  Ended(job, 0, "exit_code: 1");
  loop_->Advance(1min);
  EXPECT_THAT(courier_.tries, IsEmpty());
  Ended(job, 0, "exit_code: 1");
  EXPECT_EQ(Reply().size(), 1);
}

TEST(LetterTest, AChatShowsUsersTextAsText) {
  internal::Notice notice;
  *notice.mutable_job() = control::FromJson<v1::Job>(
      R"({"id": 7, "name": "<!all> `@here` \"&", "owner": "ada", "queue": "q", "state": "failed",
          "reason": "exited", "exitCode": 3})");
  const auto webhook =
      control::FromJson<v1::WebhookConfig>(R"({"url": "http://127.0.0.1:1/", "format": "slack"})");
  EXPECT_EQ(WriteLetter(webhook, notice, Time())->body,
            R"({"text":"Job 7 `&lt;!all&gt; '@here' \"&amp;` of `ada` in queue `q` failed: )"
            R"(`exited`, exit code 3."})");
}

TEST(WebhookRulesTest, NameTheFieldAtFault) {
  for (const auto& [fields, field] : std::vector<std::pair<std::string, std::string>>{
           {R"("timeout": "1s")", ""},
           {R"("url": "http://h/", "urlFile": "f")", ""},
           {R"("url": "h/hook")", ".url"},
           {R"("url": "https:///hook")", ".url"},
           {R"("url": "https://user:word@h/")", ".url"},
           {R"("urlPrefix": "https://h")", ".urlPrefix"},
           {R"("urlPrefix": "https://h/", "onRequest": false)", ".onRequest"},
           {R"("url": "http://h/", "queues": "none")", ".queues"},
           {R"("url": "http://h/", "notifyOn": "running")", ".notifyOn"},
           {R"("url": "http://h/", "format": "xml")", ".format"},
           {R"("url": "http://h/", "timeout": "0s")", ".timeout"},
           {R"("url": "http://h/", "giveUpAfter": "soon")", ".giveUpAfter"}}) {
    const Result<> checked = schema::CheckWebhooks(control::FromJson<v1::Config>(
        fmt::format(R"({{"webhooks": [{{"name": "w", {}}}]}})", fields)));
    ASSERT_FALSE(checked) << fields;
    EXPECT_EQ(checked.error().field, "webhooks[0]" + field);
  }
}

}  // namespace
}  // namespace berth::monitor
