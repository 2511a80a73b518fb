#include "daemon/server_options.h"

#include <gmock/gmock.h>

namespace berth::daemon {
namespace {

constexpr uint32_t kOrdinaryUid = 1000;

TEST(ServerOptionsTest, AKubeconfigChoosesKubernetes) {
  EXPECT_EQ(ResolveFlags({}, kOrdinaryUid).value().backend, kLocalBackend);
  EXPECT_EQ(ResolveFlags({.kubeconfig = "file"}, kOrdinaryUid).value().backend, kKubernetesBackend);
}

TEST(ServerOptionsTest, OnlySharingThisMachineNeedsRoot) {
  EXPECT_EQ(ResolveFlags({.shared = true}, 0).value().service.tenancy, control::Tenancy::kShared);
  EXPECT_TRUE(ResolveFlags({.backend = "kubernetes", .shared = true}, kOrdinaryUid));
}

TEST(ServerOptionsTest, PlainTextIsAllowedOnLoopbackOrByFlag) {
  EXPECT_TRUE(ResolveFlags({.listen = "127.0.0.1:0", .grpc_listen = "[::1]:0"}, kOrdinaryUid));
  EXPECT_TRUE(ResolveFlags({.listen = ":0", .insecure = true}, kOrdinaryUid));
}

TEST(ServerOptionsTest, APasswordInTheUrlWinsOverTheVariable) {
  const auto url = [](const char* given) {
    const ServerFlags flags{.database = given, .password_variable = "a&b"};
    return ResolveFlags(flags, kOrdinaryUid).value().database->secret_url();
  };
  EXPECT_EQ(url("postgresql://u@h:1/d"), "postgresql://u@h:1/d?password=a%26b");
  EXPECT_EQ(url("postgresql://h/d?user=u"), "postgresql://h/d?user=u&password=a%26b");
  EXPECT_EQ(url("postgresql://u:p@h/d"), "postgresql://u:p@h/d");
}

TEST(ServerOptionsTest, RefusesFlagsThatClashOrExposeTokens) {
  const std::vector<std::pair<ServerFlags, std::string>> cases = {
      {{.listen = ":8420"}, "--listen :8420 would carry tokens"},
      {{.grpc_listen = "10.0.0.1:1"}, "--grpc-listen 10.0.0.1:1 would carry tokens"},
      {{.listen = "8420"}, "is not HOST:PORT"},
      {{.listen = ":1", .tls_cert = "c"}, "give both"},
      {{.tls_cert = "c", .tls_key = "k"}, "nothing to protect"},
      {{.listen = ":1", .tls_cert = "c", .tls_key = "k", .insecure = true}, "without TLS"},
      {{.backend = "slurm"}, "use local, kubernetes or none"},
      {{.backend = "local", .kubeconfig = "file"}, "mean nothing to the local backend"},
      {{.kube_context = "name"}, "mean nothing to the local backend"},
      {{.observe = true}, "--observe is for a cluster"},
      {{.lease = "name"}, "--lease is for a cluster"},
      {{.kubeconfig = "file", .lease = "name", .observe = true}, "takes no Lease"},
      {{.kubeconfig = "file", .lease = "a/b/c"}, "NAME or NAMESPACE/NAME"},
      {{.kubeconfig = "file", .lease = "space/"}, "--lease: "},
      {{.single_user = true, .shared = true}, "give one of them"},
      {{.shared = true}, "needs root"},
      {{.database = "mysql://a/b"}, "--database: "},
      {{.database_variable = "berth.db"}, "BERTH_DATABASE: "},
      {{.takeover = "5s"}, "give --database"},
      {{.pod = "a/b"}, "give --database"},
      {{.database = "postgresql:///a", .takeover = "10ms"}, "from 1s to 10m"},
      {{.database = "postgresql:///a", .pod = "a/b"}, "needs the kubernetes backend"},
      {{.kubeconfig = "file", .database = "postgresql:///a", .pod = "b"}, "NAMESPACE/NAME"},
  };
  for (const auto& [flags, complaint] : cases) {
    const Result<ServerOptions> options = ResolveFlags(flags, kOrdinaryUid);
    ASSERT_FALSE(options) << complaint;
    EXPECT_THAT(options.error().message, testing::HasSubstr(complaint));
  }
}

}  // namespace
}  // namespace berth::daemon
