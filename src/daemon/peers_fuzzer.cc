// Any bytes are read as each thing that another program tells berthd: a REST request, a Kubernetes
// object or log, a registry's answer, a bridge's task, and the list of GPUs.

#include "api/routes.h"
#include "backends/kubernetes/inventory.h"
#include "backends/kubernetes/pod_rule_reader.h"
#include "backends/kubernetes/volume_objects.h"
#include "backends/kubernetes/workloads/dialects.h"
#include "backends/kubernetes/workloads/terms.h"
#include "backends/local/machine.h"
#include "base/check.h"
#include "base/text.h"
#include "bridges/beta9/request.h"
#include "bridges/clearml/task_job.h"
#include "bridges/matrice/action.h"
#include "bridges/monarch/objects.h"
#include "kube/log_parser.h"
#include "kube/quantity.h"
#include "kube/remote_command.h"
#include "registry/keyring.h"
#include "registry/protocol.h"

namespace berth::daemon {
namespace {

namespace kubernetes = backends::kubernetes;

// "VERB TARGET BODY".
void ReadRestRequest(std::string_view bytes) {
  const std::vector<std::string_view> words = Split(bytes, ' ');
  if (words.size() < 3) return;
  const api::RouteMatch match = api::MatchRoute(words[0], words[1]);
  if (match.method == nullptr) return;
  auto* factory = google::protobuf::MessageFactory::generated_factory();
  const std::unique_ptr<api::Message> request(
      factory->GetPrototype(match.method->input_type())->New());
  const std::string_view body = bytes.substr(words[0].size() + words[1].size() + 2);
  const Result<> decoded = api::DecodeRestRequest(*match.method, {words[1], body}, *request);
  if (!decoded) return BERTH_CHECK(!decoded.error().message.empty());
  BERTH_CHECK(request->ParseFromString(request->SerializeAsString()));
}

void ReadObject(kube::Json object) {
  const kube::Pod pod = kube::ReadPod(object);
  for (const auto& [resource, amount] : pod.requests) BERTH_CHECK(amount > 0);
  kubernetes::Terms terms = kubernetes::ReadPodTerms(object, kubernetes::ToDemand(pod.requests));
  kubernetes::ReadMembership(object["metadata"], terms);
  using kubernetes::Dialect;
  for (const Dialect dialect :
       {Dialect::kCoscheduling, Dialect::kVolcano, Dialect::kJob, Dialect::kJobSet}) {
    kubernetes::ReadGroup(dialect, object);
  }
  kube::ReadPodStatus(object, "main");
  kubernetes::ReadWishes(object);
  kubernetes::ReadPodVolumes(object);
  kubernetes::ReadClaim(object);
  kubernetes::ReadVolume(object);
  kubernetes::ToNode(object);
  bridges::monarch::ReadMesh(object);
  bridges::pull::Item item;
  std::ignore = bridges::matrice::ReadAction(object, {}, item);
}

std::string ReadLog(std::string_view bytes, size_t piece) {
  kube::LogParser parser("");
  parser.BeginStream();
  std::string output;
  for (size_t at = 0; at < bytes.size(); at += piece)
    output += parser.Feed(bytes.substr(at, piece));
  output += parser.EndStream();

  kube::LogParser resumed(parser.cursor());
  resumed.BeginStream();
  resumed.Feed(bytes);
  return output;
}

void ReadRegistryAnswer(std::string_view bytes) {
  registry::ParseChallenge(bytes);
  BERTH_CHECK(!registry::TokenIn(bytes).contains('\n'));
  registry::ErrorCodeIn(bytes);
  if (const auto origin = registry::OriginOf(bytes)) BERTH_CHECK(!origin->host.contains('@'));
  if (const auto keyring = registry::Keyring::Parse(bytes)) {
    keyring->LoginsFor({.registry = "registry.example.com", .repository = "team/train"});
  }
}

void ReadBridgeTask(const std::string& bytes) {
  std::ignore = bridges::clearml::ToJob({.id = "1", .image = "train", .arguments = bytes}, {}, {});
  const google::protobuf::LogSilencer silence;
  if (scheduler::RunContainerRequest request; request.ParseFromString(bytes)) {
    std::ignore = bridges::beta9::ToJob(request, {}, Time());
  }
}

void Read(const std::string& bytes) {
  ReadRestRequest(bytes);
  const kube::JsonDocument document(bytes, kube::JsonDocument::ManagedFields::kSkip);
  if (document.root()) ReadObject(document.root());
  std::ignore = kube::Quantity::Parse(bytes);
  std::ignore = kube::ReadExitStatus(bytes);
  BERTH_CHECK(ReadLog(bytes, 1 + (bytes.size() % 61)) == ReadLog(bytes, bytes.size()));
  ReadRegistryAnswer(bytes);
  ReadBridgeTask(bytes);
  backends::local::ParseGpus(bytes, std::string_view(bytes).substr(0, 8));
}

}  // namespace
}  // namespace berth::daemon

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  berth::daemon::Read(std::string(data, data + size));
  return 0;
}
