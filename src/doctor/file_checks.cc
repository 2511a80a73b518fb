#include "doctor/file_checks.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/process.h"
#include "base/text.h"
#include "base/version.h"
#include "control/service.h"
#include "monitor/letter.h"
#include "net/certificate.h"
#include "net/tls_identity.h"

namespace berth::doctor {
namespace {

constexpr mode_t kOthersRead = S_IROTH;
constexpr mode_t kOthersWrite = S_IWOTH;

std::optional<struct stat> StatusOfFile(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

// Whether every account on the machine has that right to the file, and can get to it.
bool AnyoneMay(const std::string& path, mode_t right) {
  std::error_code failure;
  const std::filesystem::path real = std::filesystem::canonical(path, failure);
  const auto status = StatusOfFile(real);
  if (failure || !status || (status->st_mode & right) == 0) return false;
  for (auto above = real.parent_path(); above.has_relative_path(); above = above.parent_path()) {
    const auto folder = StatusOfFile(above);
    if (folder && (folder->st_mode & S_IXOTH) == 0) return false;
  }
  return true;
}

// A pod has one account, and Kubernetes mounts its volumes and Secrets open to all.
bool IsInPod() { return std::getenv("KUBERNETES_SERVICE_HOST") != nullptr; }

void CheckSecretFile(std::string_view check, const std::string& path, Findings& findings) {
  if (IsInPod() || !AnyoneMay(path, kOthersRead | kOthersWrite)) return;
  findings.Fail(check, fmt::format("{} holds a secret, and is open to every account", path),
                fmt::format("chmod o-rw {}, and replace the secret", path));
}

void CheckProgram(const char* name, Findings& findings) {
  constexpr const char* kReinstall = "install berth, berthd and berth-shim together, in one folder";
  const Result<std::string> path = SiblingProgram(name);
  if (!path) return findings.Fail("programs", path.error().message, kReinstall);
  if (AnyoneMay(*path, kOthersWrite)) {
    return findings.Fail("programs", fmt::format("every account may replace {}", *path),
                         "chmod o-w " + *path);
  }
  const auto output = RunProcess({.argv = {*path, "--version"}}, std::chrono::seconds(30));
  if (!output) return findings.Fail("programs", output.error().message, kReinstall);
  if (Trim(output->out) == fmt::format("{} {}", name, kVersion)) return;
  findings.Fail("programs",
                fmt::format("{} is not of version {}: it says \"{}\"", *path, kVersion,
                            Split(Trim(output->out + output->err), '\n')[0]),
                kReinstall);
}

// Found by their names, so that a new setting is checked too.
void CheckNamedFiles(const google::protobuf::Message& message, const std::string& at, int& files,
                     Findings& findings) {
  using Field = google::protobuf::FieldDescriptor;
  const auto& reflection = *message.GetReflection();
  std::vector<const Field*> fields;
  reflection.ListFields(message, &fields);
  for (const Field* field : fields) {
    const std::string name = at + field->json_name();
    if (field->cpp_type() == Field::CPPTYPE_MESSAGE && field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        CheckNamedFiles(reflection.GetRepeatedMessage(message, field, i),
                        fmt::format("{}[{}].", name, i), files, findings);
      }
    } else if (field->cpp_type() == Field::CPPTYPE_MESSAGE) {
      CheckNamedFiles(reflection.GetMessage(message, field), name + ".", files, findings);
    } else if (field->cpp_type() == Field::CPPTYPE_STRING && !field->is_repeated() &&
               (field->name() == "file" || field->name().ends_with("_file"))) {
      ++files;
      const std::string path = reflection.GetString(message, field);
      if (const auto read = ReadFile(path); !read) {
        findings.Fail("config.files", fmt::format("{}: {}", name, read.error().message),
                      "put the file there for the server's user to read, or correct the config");
      } else if (field->name() != "ca_file") {
        CheckSecretFile("config.files", path, findings);
      }
    }
  }
}

void CheckUnmadeFolder(const StateFolder& folder, Findings& findings) {
  std::filesystem::path above = folder.path();
  while (above.has_relative_path() && !StatusOfFile(above)) above = above.parent_path();
  const auto status = StatusOfFile(above);
  if (status && S_ISDIR(status->st_mode) && access(above.c_str(), W_OK | X_OK) == 0) {
    return findings.Ok("state", folder.path() + " does not exist yet, and can be made");
  }
  findings.Fail("state", fmt::format("{} cannot be made in {}", folder.path(), above.string()),
                "make it for the server's user, or give another --state");
}

}  // namespace

void CheckPrograms(Findings& findings) {
  for (const char* name : {"berth", "berthd", "berth-shim"}) CheckProgram(name, findings);
  if (findings.Has("programs")) return;
  findings.Ok("programs", fmt::format("berth, berthd and berth-shim are all {}", kVersion));
}

std::optional<v1::Config> CheckConfigFile(
    const std::string& path, const std::function<Result<>(const v1::Config&)>& further_rule,
    Findings& findings) {
  Result<v1::Config> config = control::ReadConfig(path);
  if (const Result<> kept = config ? further_rule(*config) : Result<>(); !kept) {
    config = Invalid("{}: {}", path, kept.error().message);
  }
  if (!config) {
    findings.Fail("config", config.error().message,
                  "correct it: a running server keeps its former config, and none starts on this");
    return std::nullopt;
  }
  if (AnyoneMay(path, kOthersWrite)) {
    findings.Fail("config", fmt::format("every account may change {}", path), "chmod o-w " + path);
  } else {
    findings.Ok("config", path + " is valid");
  }
  int files = 0;
  CheckNamedFiles(*config, "", files, findings);
  if (files == 0 || findings.Has("config.files")) return *std::move(config);
  if (const Result<> usable = monitor::CheckWebhookFiles(*config); !usable) {
    findings.Fail("config.files",
                  fmt::format("{}: {}", usable.error().field, usable.error().message),
                  "correct the file");
  } else {
    findings.Ok("config.files", fmt::format("{} that it names can be used", Count(files, "file")));
  }
  return *std::move(config);
}

void CheckStateFolder(const StateFolder& folder, const Setup& setup, bool holder_is_known,
                      Findings& findings) {
  const std::string& path = folder.path();
  const auto status = StatusOfFile(path);
  if (!status || !S_ISDIR(status->st_mode)) return CheckUnmadeFolder(folder, findings);
  if (access(path.c_str(), R_OK | W_OK | X_OK) != 0) {
    return findings.Fail("state", fmt::format("you may not write to {}", path),
                         "run this as the server's user, or give the folder to that user");
  }
  if (!IsInPod() && AnyoneMay(path, kOthersWrite)) {
    findings.Fail("state", fmt::format("every account may write to {}", path),
                  "give the server a folder of its own, with the mode 700, or 711 if --shared");
  }
  // These hold jobs' variables and output, and an agent's credential.
  for (const std::string& file :
       {folder.database(), folder.database() + "-wal", path + "/identity"}) {
    CheckSecretFile("state", file, findings);
  }
  if (holder_is_known && !setup.shared && AnyoneMay(folder.socket(), kOthersWrite)) {
    findings.Warn("state",
                  fmt::format("every account can connect to {}, though the server is not --shared",
                              folder.socket()),
                  "restart the server, which sets its permissions");
  }
  if (!findings.Has("state")) findings.Ok("state", path + " is closed to other accounts");
}

void CheckTlsFiles(const Setup& setup, Findings& findings) {
  constexpr const char* kRenew = "give --tls-cert and --tls-key a current certificate and its key";
  if (setup.tls_cert.empty() || setup.tls_key.empty()) {
    return findings.Fail("tls", "only one of --tls-cert and --tls-key is given", kRenew);
  }
  const auto identity = net::TlsIdentity::Load(setup.tls_cert, setup.tls_key);
  if (!identity) return findings.Fail("tls", identity.error().message, kRenew);
  CheckSecretFile("tls", setup.tls_key, findings);
  if (const auto expiry = net::ExpiryOf(identity->Current()->chain_pem)) {
    findings.JudgeExpiry("tls", setup.tls_cert, *expiry, kRenew);
  }
}

}  // namespace berth::doctor
