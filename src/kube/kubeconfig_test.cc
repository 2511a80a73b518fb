#include "kube/kubeconfig.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "base/files.h"
#include "kube/identity.h"

namespace berth::kube {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class KubeconfigTest : public testing::Test {
 protected:
  KubeconfigTest() { EXPECT_NE(mkdtemp(folder.data()), nullptr); }
  ~KubeconfigTest() override { std::filesystem::remove_all(folder); }

  std::string Write(const std::string& name, std::string_view text) const {
    const std::filesystem::path path = folder + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    EXPECT_TRUE(ReplaceFile(path, text));
    return path;
  }

  Result<Identity> Load(std::string_view user,
                        std::string_view cluster = "server: https://api.invalid") const {
    const std::string text = fmt::format(
        "current-context: c\ncontexts: [{{name: c, context: {{cluster: k, user: u}}}}]\n"
        "clusters: [{{name: k, cluster: {{{}}}}}]\nusers: [{{name: u, user: {{{}}}}}]\n",
        cluster, user);
    BERTH_ASSIGN(const Access access, ReadKubeconfig({Write("config", text)}, ""));
    return LoadIdentity(access);
  }

  std::string folder = testing::TempDir() + "kubeconfig-XXXXXX";
};

TEST_F(KubeconfigTest, TheFirstFileWinsAndPathsFollowTheirFile) {
  const std::string first = Write("a/config", R"({"current-context": "one",
	"users": [{"name": "u", "user": {"tokenFile": "token"}}], "clusters": null})");
  const std::string second = Write("b/config", R"(
current-context: two
contexts:
  - {name: one, context: {cluster: k, user: u, namespace: team}}
  - {name: two, context: {cluster: k}}
clusters: [{name: k, cluster: {server: "https://api.invalid/", certificate-authority: ca.crt}}]
users: [{name: u, user: {token: other, as: somebody}}]
)");
  const Access access = ReadKubeconfig({first, second}, "").value();
  EXPECT_EQ(access.server, "https://api.invalid");
  EXPECT_EQ(access.name_space, "team");
  EXPECT_EQ(access.token.path, folder + "/a/token");
  EXPECT_EQ(access.authorities.path, folder + "/b/ca.crt");
  EXPECT_TRUE(access.impersonation.empty());
  EXPECT_EQ(ReadKubeconfig({first, second}, "two").value().name_space, "default");
  EXPECT_THAT(ReadKubeconfig({second}, "three").error().message, HasSubstr("one and two"));
}

TEST_F(KubeconfigTest, ErrorsNameTheFileAndTheCause) {
  const std::string exec = "exec: {apiVersion: client.authentication.k8s.io/v1, ";
  const std::vector<std::pair<Result<Identity>, std::string>> cases = {
      {Load("token: ["), ":4: not a valid kubeconfig"},
      {Load("token: [a]"), ":4: this value has the wrong type"},
      {Load("auth-provider: {name: gcp}"), ":4: auth-provider"},
      {Load("client-key-data: '***'"), "client-key-data is not base64"},
      {Load("client-key: k"), "must be given together"},
      {Load("client-key: k, client-key-data: YQ=="), "not both"},
      {Load("as-groups: [g]"), "need a user"},
      {Load("tokenFile: absent"), "absent: No such file"},
      {Load("token: t", "server: http://api.invalid"), ":3: credentials are never sent"},
      {Load("", "server: https://a.invalid, proxy-url: ftp://b.invalid"), "proxy-url must"},
      {Load("", "server: https://a.invalid, certificate-authority-data: YQ=="), "not in PEM"},
      {Load("", ""), "needs a server"},
      {Load(exec + "command: ./absent, installHint: install it}"), "install it"},
      {Load(exec + "command: sh, args: [-c, 'echo log in >&2; exit 3']}"), "code 3: log in"},
      {Load(exec + "command: 'true'}"), "did not print an ExecCredential"},
      {Load(exec + "command: 'true', interactiveMode: Always}"), "cannot answer"},
  };
  for (const auto& [result, cause] : cases) {
    ASSERT_FALSE(result) << cause;
    EXPECT_THAT(result.error().message, testing::StartsWith(folder + "/config"));
    EXPECT_THAT(result.error().message, HasSubstr(cause));
  }
}

TEST_F(KubeconfigTest, AServerNameChangesWhatIsVerifiedAndNotWhereToConnect) {
  const Identity identity =
      Load("", "server: 'https://[::1]/k8s', tls-server-name: api.invalid").value();
  EXPECT_EQ(identity.base_url, "https://api.invalid/k8s");
  EXPECT_EQ(identity.route->connect_to, "[::1]:443");
  EXPECT_THAT(identity.headers, Contains("Host: [::1]"));
}

TEST_F(KubeconfigTest, AServiceAccountIsReadFromItsFolder) {
  Write("namespace", "team\n");
  Write("token", "secret\n");
  Write("ca.crt", "-----BEGIN CERTIFICATE-----");
  const Access access = ServiceAccountAccess("fd00::1", "443", folder);
  EXPECT_EQ(access.server, "https://[fd00::1]:443");
  EXPECT_EQ(access.name_space, "team");
  EXPECT_THAT(LoadIdentity(access).value().headers,
              ElementsAre("Authorization: Bearer secret", HasSubstr("User-Agent")));
}

}  // namespace
}  // namespace berth::kube
