#include "backends/local/engine.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/log.h"
#include "base/process.h"
#include "base/text.h"

namespace berth::backends::local {
namespace {

constexpr std::chrono::seconds kEngineTimeout(30);
constexpr int kRemovalTries = 3;
constexpr std::chrono::seconds kFirstProbePause(10);
constexpr std::chrono::minutes kLongestProbePause(10);

void AppendIfInstalled(const std::string& name, std::vector<std::string>& programs) {
  const std::string path = name.contains('/') ? "" : OwnVariable("PATH");
  for (const std::string_view folder : Split(path, ':')) {
    std::error_code error;
    std::string program = std::filesystem::absolute(std::filesystem::path(folder) / name, error);
    if (access(program.c_str(), X_OK) == 0) return programs.push_back(std::move(program));
  }
}

Result<std::string> Ask(std::vector<std::string> argv) {
  const std::string call = argv[0] + " " + argv[1];
  BERTH_ASSIGN(
      ProcessOutput output,
      RunProcess({.argv = std::move(argv), .env = EnvironmentForOthers()}, kEngineTimeout));
  if (output.exit_code == 0) return std::move(output.out);
  return Fail(ErrorCode::kUnavailable, "`{}` exited with {}: {}", call, output.exit_code,
              Printable(Split(Trim(output.err), '\n').back()));
}

Result<Engine> FirstThatWorks(const std::vector<std::string>& programs) {
  std::vector<std::string> problems;
  for (const std::string& program : programs) {
    const Result<std::string> info = Ask({program, "info"});
    // Its name proves nothing: podman is often installed as docker too.
    if (info) return Engine{program, info->contains("buildahVersion")};
    problems.push_back(info.error().message);
  }
  return Fail(ErrorCode::kUnavailable, "{}", Join(problems, "; "));
}

}  // namespace

std::vector<std::string> EnvironmentForOthers() {
  std::vector<std::string> entries = OwnEnvironment();
  std::erase_if(entries, [](const std::string& entry) {
    return entry.starts_with("BERTH_") || entry.starts_with("NOTIFY_SOCKET=");
  });
  return entries;
}

bool RemoveContainer(const Engine& engine, const std::string& name) {
  Result<std::string> removed;
  // Podman needs one call to find out that a container has died behind its back.
  for (int i = 0; i < kRemovalTries; ++i) {
    removed = Ask({engine.program, "rm", "--force", "--volumes", name});
    if (removed || ToLower(removed.error().message).contains("no such container")) return true;
  }
  LogWarning("cannot remove the container {} before the next restart: {}", name,
             removed.error().message);
  return false;
}

void EngineFinder::Configure(const v1::ContainersConfig& config) {
  args_.assign(config.args().begin(), config.args().end());
  if (engine_ && *engine_) (*engine_)->args = args_;
  const std::string wanted =
      config.has_engine() ? config.engine() : OwnVariable("BERTH_CONTAINER_ENGINE");
  if (std::exchange(wanted_, wanted) == wanted) return;
  pending_.reset();
  programs_.clear();
  if (wanted.empty()) {
    for (const char* name : {"podman", "docker"}) AppendIfInstalled(name, programs_);
  } else if (wanted != "none") {
    AppendIfInstalled(wanted, programs_);
    if (programs_.empty()) LogWarning("jobs with an image cannot run: there is no {}", wanted);
  }
  if (programs_.empty()) {
    engine_ = Fail(ErrorCode::kNotFound, "install podman or docker, or set machine.containers");
    return;
  }
  engine_.reset();
  pause_ = kFirstProbePause;
  Probe();
}

void EngineFinder::Probe() {
  pending_ = std::make_shared<bool>();
  prober_.Run([this, &loop = loop_, wanted = std::weak_ptr(pending_), programs = programs_] {
    if (wanted.expired()) return;
    loop.Post([this, wanted, engine = FirstThatWorks(programs)] {
      if (!wanted.expired()) OnProbed(engine);
    });
  });
}

void EngineFinder::OnProbed(Result<Engine> engine) {
  if (engine) {
    LogInfo("jobs with an image run through {}", engine->program);
    engine->args = args_;
  } else {
    if (!engine_) LogWarning("jobs with an image cannot run: {}", engine.error().message);
    pending_ = loop_.After(pause_, [this] { Probe(); });
    pause_ = std::min<Duration>(2 * pause_, kLongestProbePause);
  }
  engine_ = std::move(engine);
  on_change_();
}

}  // namespace berth::backends::local
