// The fleet between a controller and agents that are both played by the test.

#include "backends/remote/fleet.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include "backends/remote/testing/cable.h"
#include "base/manual_loop.h"
#include "control/testing/memory_store.h"

namespace berth::remote {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

class FleetTest : public testing::Test {
 protected:
  // An agent that says only what the test has it say, and answers probes.
  struct Puppet {
    std::shared_ptr<Cable> cable;
    std::unique_ptr<AgentChannel> channel;
    std::string name;
    std::vector<std::string> commands;
    wire::Terms terms;
    std::optional<Error> refusal;
  };

  void SetUp() override { Restart(); }

  void Restart() {
    puppets_.clear();
    fleet_.reset();
    journal_.reset();
    loop_ = std::make_unique<ManualLoop>(loop_ ? loop_->Now() : Time(1000h));
    store_.emplace(*loop_, disk_);
    journal_.emplace(*loop_, *store_, [] {});
    fleet_.emplace(*loop_, nullptr, "install");
    ASSERT_TRUE(fleet_->Restore(*store_->Load()));
    fleet_->Connect(
        [this](const internal::Event& event) { events_.push_back(event.ShortDebugString()); });
    Tell("configure {" + config_ + "}");
    fleet_->Attach(*journal_);
  }

  void Tell(const std::string& command) {
    fleet_->Send(Parse<internal::Command>(command));
    loop_->RunReady();
  }

  // Its secret follows from its name. Without a bearer, it comes with the token of pool lab.
  Puppet& Dial(const std::string& name, const std::string& more = "",
               const std::string& bearer = "") {
    Puppet& puppet = puppets_.emplace_back(std::make_shared<Cable>(*loop_, 0s));
    puppet.channel = std::make_unique<AgentChannel>(*loop_, puppet.cable->Plug(0));
    puppet.channel->Listen(
        {.on_item = [&puppet](const wire::ToAgent::Item& item) { Hear(puppet, item); },
         .on_cut = [&puppet](const Error& why) { puppet.refusal = why; }});
    Fleet::Pass pass{.find_pool = [] { return "lab"; }};
    if (!bearer.empty()) pass = {.hash = fleet_->Recognise(bearer).value().value()};
    fleet_->Accept(pass, puppet.cable->Plug(1));
    auto item = Parse<wire::FromAgent::Item>(fmt::format(
        "hello {{ protocol: {} name: '{}' secret: '{}' }}", kProtocol, name, SecretOf(name)));
    item.mutable_hello()->MergeFrom(Parse<wire::Hello>(more));
    puppet.channel->Send(item);
    loop_->RunReady();
    return puppet;
  }

  static std::string SecretOf(const std::string& name) {
    return fmt::format("{:x<{}}", name, kSecretLength);
  }

  static void Hear(Puppet& puppet, const wire::ToAgent::Item& item) {
    if (item.has_welcome()) puppet.name = item.welcome().name();
    if (item.has_grant()) puppet.terms = item.grant().terms();
    if (item.has_command()) puppet.commands.push_back(item.command().ShortDebugString());
    if (!item.has_probe()) return;
    puppet.channel->Send(
        Parse<wire::FromAgent::Item>(fmt::format("heartbeat {{ probe: {} }}", item.probe())));
  }

  // Returns what the controller hears of it.
  std::vector<std::string> Say(Puppet& puppet, const std::string& event) {
    events_.clear();
    puppet.channel->Send(Parse<wire::FromAgent::Item>("event {" + event + "}"));
    loop_->RunReady();
    return std::exchange(events_, {});
  }

  void Beat(Puppet& puppet) {
    puppet.channel->Send(Parse<wire::FromAgent::Item>("heartbeat {}"));
    loop_->RunReady();
  }

  void Start(int job, const std::vector<std::string>& agents, std::string more = "") {
    for (const std::string& agent : agents) {
      more += fmt::format(" replicas {{ agent: '{0}' node: '{0}' }}", agent);
    }
    Tell(fmt::format("start {{ key {{ job: {} }} {} }}", job, more));
  }

  bool IsLost() const {
    return std::ranges::any_of(events_,
                               [](const std::string& event) { return event.contains("LOST"); });
  }

  std::string config_ = "pools { name: 'lab' }";
  control::MemoryStore::Disk disk_;
  std::unique_ptr<ManualLoop> loop_;
  std::optional<control::MemoryStore> store_;
  std::optional<control::Journal> journal_;
  std::optional<Fleet> fleet_;
  std::list<Puppet> puppets_;
  std::vector<std::string> events_;
};

TEST_F(FleetTest, AnotherProtocolIsRefusedWithBothVersions) {
  const Puppet& puppet = Dial("a", "protocol: 99 version: '9.1'");
  EXPECT_THAT(puppet.refusal.value().message, HasSubstr("version 9.1, speaks link protocol 99"));
  EXPECT_THAT(fleet_->Agents(), IsEmpty());
}

TEST_F(FleetTest, NobodyIsWelcomedBeforeTheJoinIsDurableAndARepeatedJoinIsOne) {
  store_->SetStalled(true);
  const Puppet& first = Dial("a");
  EXPECT_EQ(first.name, "");
  store_->SetStalled(false);
  loop_->RunReady();
  EXPECT_EQ(first.name, "a");
  Restart();
  EXPECT_EQ(Dial("a").name, "a");
  EXPECT_EQ(fleet_->Agents().size(), 1U);
}

TEST_F(FleetTest, NoDialLearnsOfARemovalBeforeThatIsDurable) {
  Dial("a").cable->Reset();
  store_->SetStalled(true);
  const Puppet& dialling = Dial("a");
  fleet_->Dismiss("a");
  loop_->RunReady();
  const auto refusal = [this] {
    return fleet_->Recognise(Credential("install", SecretOf("a"))).value().error().code;
  };
  EXPECT_EQ(dialling.refusal.value().code, ErrorCode::kUnavailable);
  EXPECT_EQ(refusal(), ErrorCode::kUnavailable);
  store_->SetStalled(false);
  loop_->RunReady();
  EXPECT_EQ(refusal(), kRemoved);
}

TEST_F(FleetTest, AnInvitationOutlastsARestartAndServesOnce) {
  const std::string token = fleet_->Invite("lab", "fixed", /*is_worker=*/true);
  loop_->RunReady();
  Restart();
  EXPECT_THAT(fleet_->Agents(), IsEmpty());
  EXPECT_EQ(Dial("fixed").name, "fixed-2");
  EXPECT_EQ(Dial("wish", "", token).name, "fixed");
  EXPECT_EQ(fleet_->Agents().at(0).kind(), "worker");
  EXPECT_FALSE(fleet_->Recognise(token).value());
  EXPECT_EQ(Dial("b", "site { kind: WORKER }").name, "b");
  EXPECT_EQ(fleet_->Agents().at(0).kind(), "machine");

  fleet_->Dismiss("fixed");
  loop_->RunReady();
  const auto refusal_of = [&](const char* install) {
    return fleet_->Recognise(Credential(install, SecretOf("wish"))).value().error().code;
  };
  EXPECT_EQ(refusal_of("install"), kRemoved);
  EXPECT_EQ(refusal_of("another"), ErrorCode::kUnauthenticated);
}

TEST_F(FleetTest, RecordedAgentsComeBeforeTheFirstHealth) {
  Say(Dial("a"), "node { name: 'a' }");
  Restart();
  EXPECT_THAT(events_, ElementsAre(HasSubstr("not connected"), StartsWith("node {"), "health { }"));
}

TEST_F(FleetTest, AnAgentNamesOnlyItsOwnSiteAndNodes) {
  Puppet& machine = Dial("m");
  Puppet& cluster = Dial("c", "site { kind: CLUSTER }");
  EXPECT_THAT(Say(machine, "node { name: 'c/n' agent: 'c' }"),
              ElementsAre(R"(node { name: "m" agent: "m" })"));
  EXPECT_THAT(Say(cluster, "node { name: 'm' }"),
              ElementsAre(R"(node { name: "c/m" agent: "c" })"));
  EXPECT_THAT(Say(machine, "node_gone: 'c/m'"), IsEmpty());
  EXPECT_THAT(Say(cluster,
                  "occupant { key: 'p' node: 'm' demand { gpu_milli: -5 } "
                  "relet: true binding { scheduler: 'fluence' } }"),
              ElementsAre(R"(occupant { key: "c/p" node: "c/m" demand { } })"));
  EXPECT_THAT(Say(machine, "occupant_gone: 'c/p'"), IsEmpty());
  EXPECT_THAT(Say(machine, "site { agent: 'c' pool: 'default' kind: CLUSTER user: 'u' }"),
              ElementsAre(StartsWith(R"(site { agent: "m" pool: "lab" user: "u")")));
  EXPECT_THAT(Say(machine, "site_gone: 'c'"), ElementsAre(HasSubstr("not connected")));
  EXPECT_THAT(machine.refusal.value().message, HasSubstr("not an agent's to send"));
}

TEST_F(FleetTest, APodWithHugeRulesTakesItsRoomAndLeavesTheLinkUp) {
  Puppet& cluster = Dial("c", "site { kind: CLUSTER }");
  const std::string rules = fmt::format("marks: '{:x<300000}'", "");
  EXPECT_THAT(Say(cluster, "occupant { key: 'p' node: 'n' demand { gpu_milli: 1000 } rules {" +
                               rules + "} }"),
              ElementsAre(R"(occupant { key: "c/p" node: "c/n" demand { gpu_milli: 1000 } })"));
}

TEST_F(FleetTest, WhatWentAwayDuringACutIsGoneOnceAllIsReported) {
  Puppet& before = Dial("c", "site { kind: CLUSTER }");
  for (const char* name : {"kept", "lost"}) Say(before, fmt::format("node {{ name: '{}' }}", name));
  Puppet& after = Dial("c", "site { kind: CLUSTER }");
  Say(after, "node { name: 'kept' }");
  EXPECT_THAT(Say(after, "health {}"),
              ElementsAre(R"(node_gone: "c/lost")", Not(HasSubstr("problem"))));
}

TEST_F(FleetTest, AnAgentTouchesOnlyItsOwnReplicasSessionsAndUploads) {
  Puppet& own = Dial("own");
  Puppet& other = Dial("other");
  Start(1, {"own"}, "upload { owner: 'ada' id: 'u' size: 9 }");
  Tell("session { id: 7 open { key { job: 1 } } }");
  Tell("inspect { key { job: 2 } agent: 'own' }");
  for (const char* event : {"started { key { job: 1 } }", "output { key { job: 1 } data: 'x' }",
                            "session { id: 7 output { out: 'x' } }", "inspected { job: 2 }",
                            "upload_wanted { upload { owner: 'ada' id: 'u' size: 9 } }",
                            "withdrawn { key { job: 1 } }"}) {
    EXPECT_THAT(Say(other, event), IsEmpty()) << event;
    EXPECT_THAT(Say(own, event), Not(IsEmpty())) << event;
  }
  EXPECT_THAT(Say(own, "started { key { job: 1 } replica: 4000000000 }"), IsEmpty());
  Tell("upload_part { upload { owner: 'ada' id: 'u' size: 9 } data: 'secret' }");
  EXPECT_THAT(own.commands, Contains(HasSubstr("secret")));
  EXPECT_THAT(other.commands, ElementsAre("sweep { }"));
}

TEST_F(FleetTest, AnInspectionCannotChangeAnImageAndIsAlwaysAnswered) {
  Puppet& puppet = Dial("c", "site { kind: CLUSTER }");
  const std::string pin = "@sha256:" + std::string(64, 'a');
  Tell(
      "inspect { key { job: 1 } agent: 'c' roles { spec { image: 'x' } } roles { spec { image: 'y' "
      "} } }");
  EXPECT_THAT(Say(puppet, fmt::format("inspected {{ job: 1 images: ['x{0}', 'evil{0}'] }}", pin)),
              ElementsAre(HasSubstr(fmt::format(R"(images: "x{}" images: "")", pin))));
  Tell("inspect { key { job: 2 } agent: 'c' }");
  puppet.cable->Reset();
  loop_->RunReady();
  EXPECT_THAT(events_, Contains(StartsWith("inspected { job: 2 warnings:")));
}

TEST_F(FleetTest, AnAgentGetsOnlyItsPartOfTheConfig) {
  config_ =
      R"(pools { name: 'lab' queues: 'ours' } pools { name: 'cloud' commands { create: 'key' } }
               queues { name: 'ours' job_namespace: 'ns' secrets: 's' } queues { name: 'theirs' }
               kubernetes { pull_secrets { name: 'p' file: '/f' } } bridges { monarch {} })";
  Restart();
  EXPECT_THAT(Dial("m").commands, ElementsAre("sweep { }"));
  EXPECT_THAT(
      Dial("c", "site { kind: CLUSTER }").commands,
      ElementsAre(R"(configure { queues { name: "ours" job_namespace: "ns" } })", "sweep { }"));
}

TEST_F(FleetTest, ASubmittersTokenStaysOnTheServer) {
  const Puppet& puppet = Dial("a");
  Start(1, {"a"}, "submitter { env: ['BERTH_TOKEN=secret', 'LANG=C'] }");
  EXPECT_THAT(puppet.commands.back(), HasSubstr(R"(submitter { env: "LANG=C" })"));
}

TEST_F(FleetTest, AGangIsSplitAndAWithdrawnPartIsLost) {
  Puppet& first = Dial("a");
  const Puppet& second = Dial("b");
  Start(1, {"a", "b"});
  EXPECT_THAT(first.commands.back(),
              HasSubstr(R"(agent: "a" } replicas { node: "b" agent: "b" elsewhere: true)"));
  EXPECT_THAT(second.commands.back(),
              HasSubstr(R"(elsewhere: true } replicas { node: "b" agent: "b" })"));
  EXPECT_THAT(Say(first, "ended { key { job: 1 } replica: 1 }"), IsEmpty());
  EXPECT_THAT(Say(first, "withdrawn { key { job: 1 } message: 'no' }"),
              ElementsAre(R"(ended { key { job: 1 } cause: LOST message: "no" })"));
}

TEST_F(FleetTest, NoPartStartsUntilEveryAgentHasAnswered) {
  Puppet& live = Dial("a");
  Dial("b").cable->Silence();
  Start(1, {"a", "b"});
  for (int second = 0; second < 15; ++second) {
    Beat(live);
    loop_->Advance(1s);
  }
  EXPECT_THAT(live.commands, Not(Contains(StartsWith("start"))));
  EXPECT_THAT(events_.back(), HasSubstr("withdrawn { key { job: 1 } message: \"agent b did not"));
  Start(1, {"a"});
  EXPECT_THAT(live.commands.back(), StartsWith("start"));
}

TEST_F(FleetTest, AWarningAndAStopWaitForTheNextLink) {
  Puppet& before = Dial("a");
  Start(1, {"a"});
  Say(before, "output { key { job: 1 } cursor: '42' }");
  before.cable->Silence();
  Tell("warn { key { job: 1 } signal: 10 }");
  Tell("stop { key { job: 1 } }");
  loop_->Advance(100h);
  EXPECT_FALSE(IsLost());
  EXPECT_THAT(Dial("a").commands, ElementsAre(HasSubstr(R"(output_cursor: "42")"),
                                              StartsWith("warn"), StartsWith("stop"), "sweep { }"));
  EXPECT_THAT(Dial("a").commands, Not(Contains(StartsWith("warn"))));
}

TEST_F(FleetTest, AFloodIsNotReadWhileTheStoreIsBehind) {
  Puppet& puppet = Dial("a");
  Start(1, {"a"});
  store_->SetStalled(true);
  size_t heard = 0;
  fleet_->Connect([&heard](const internal::Event& event) { heard += event.has_output() ? 1 : 0; });
  auto item = Parse<wire::FromAgent::Item>("event { output { key { job: 1 } } }");
  item.mutable_event()->mutable_output()->set_data(std::string(size_t{1} << 20, 'x'));
  for (int i = 0; i < 50; ++i) puppet.channel->Send(item);
  loop_->RunReady();
  EXPECT_LE(heard, 40U);
  store_->SetStalled(false);
  loop_->RunReady();
  EXPECT_EQ(heard, 50U);
}

class FleetLeaseTest : public FleetTest {
 protected:
  FleetLeaseTest() { config_ = "pools { name: 'lab' lease: '90s' } scheduling { grace: '10s' }"; }

  void ExpectLostOnlyAfter(Duration term) {
    loop_->Advance(term + 1s);
    EXPECT_FALSE(IsLost());
    loop_->Advance(term / 10);
    EXPECT_TRUE(IsLost());
  }
};

TEST_F(FleetLeaseTest, OnlyLeasedWorkIsLostAndOnlyAfterLeaseAndGrace) {
  Puppet& puppet = Dial("a");
  Start(1, {"a"}, "leased: true");
  Start(2, {"a"});
  loop_->Advance(5s);
  Beat(puppet);
  puppet.cable->Reset();
  ExpectLostOnlyAfter(100s);
  EXPECT_THAT(events_, Not(Contains(HasSubstr("job: 2"))));
}

TEST_F(FleetLeaseTest, ARestartedServerWaitsOutTheOldLeaseFromItsOwnStart) {
  Dial("a");
  Start(1, {"a"}, "leased: true");
  config_ = "pools { name: 'lab' lease: '2s' }";
  loop_->Advance(50s);
  Restart();
  Start(1, {"a"}, "leased: true resumed: true");
  ExpectLostOnlyAfter(100s);
}

TEST_F(FleetLeaseTest, NoAgentIsToldOfALossThatIsNotDurable) {
  Dial("a").cable->Reset();
  Start(1, {"a"}, "leased: true resumed: true");
  loop_->Advance(100s);
  store_->SetStalled(true);
  const Puppet& puppet = Dial("a");
  loop_->Advance(10s);
  ASSERT_TRUE(IsLost());
  store_->SetStalled(false);
  loop_->RunReady();
  EXPECT_THAT(puppet.commands, IsEmpty());
  EXPECT_THAT(Dial("a").commands, Contains(HasSubstr("state: ended")));
}

TEST_F(FleetLeaseTest, ARemovedAgentsWorkIsLostOnceItHasStoppedIt) {
  Puppet& puppet = Dial("a");
  Start(1, {"a"}, "leased: true");
  fleet_->Dismiss("a");
  loop_->RunReady();
  EXPECT_THAT(fleet_->Agents(), IsEmpty());
  EXPECT_THAT(puppet.commands.back(), StartsWith("stop"));
  Start(2, {"a"}, "leased: true");
  EXPECT_THAT(events_.back(), StartsWith("withdrawn { key { job: 2 }"));
  EXPECT_FALSE(IsLost());
  EXPECT_THAT(
      Say(puppet, "ended { key { job: 1 } cause: STOPPED signal: 15 }"),
      ElementsAre(R"(ended { key { job: 1 } cause: LOST message: "its agent was removed" })",
                  R"(site_gone: "a")"));
  EXPECT_EQ(puppet.refusal.value().code, kRemoved);
}

TEST_F(FleetLeaseTest, ARemovedAgentCannotRenewItsLeaseWhichOutlastsARestart) {
  Dial("a").cable->Reset();
  Start(1, {"a"}, "leased: true resumed: true");
  fleet_->Dismiss("a");
  loop_->RunReady();
  Restart();
  Start(1, {"a"}, "leased: true resumed: true");
  loop_->Advance(95s);
  Puppet& puppet = Dial("a");
  Beat(puppet);
  EXPECT_EQ(puppet.terms.lease_micros(), 0);
  EXPECT_THAT(puppet.commands,
              ElementsAre(HasSubstr("stopping: true"), StartsWith("stop"), "sweep { }"));
  loop_->Advance(6s);
  EXPECT_FALSE(IsLost());
  loop_->Advance(10s);
  EXPECT_TRUE(IsLost());
  EXPECT_EQ(fleet_->Recognise(Credential("install", SecretOf("a"))).value().error().code, kRemoved);
}

TEST_F(FleetLeaseTest, ALongerLeaseIsGrantedOnceDurableAndAShorterOnceIdle) {
  Puppet& puppet = Dial("a");
  const auto granted = [&] {
    Beat(puppet);
    return Duration(puppet.terms.lease_micros());
  };
  Start(1, {"a"}, "leased: true");
  store_->SetStalled(true);
  Tell("configure { pools { name: 'lab' lease: '1h' } }");
  EXPECT_EQ(granted(), 90s);
  store_->SetStalled(false);
  loop_->RunReady();
  EXPECT_EQ(granted(), 1h);
  Tell("configure { pools { name: 'lab' } }");
  EXPECT_EQ(granted(), 1h);
  Tell("forget { job: 1 }");
  EXPECT_EQ(granted(), 0s);
}

}  // namespace
}  // namespace berth::remote
