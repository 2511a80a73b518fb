#include "shim/protocol.h"

#include <unistd.h>

#include "shim/codec.h"

namespace berth::shim {
namespace {

// Each changes with the fields of its struct.
constexpr std::string_view kLaunchVersion = "launch 3";
constexpr std::string_view kRequestVersion = "request 1";

void LaunchFields(auto& coder, auto& launch) {
  coder(launch.command, launch.env, launch.folder, launch.umask, launch.open_files,
        launch.switch_user, launch.uid, launch.gid, launch.groups, launch.deadline_micros,
        launch.grace_micros, launch.memory_bytes, launch.cgroup, launch.unpack_folder, launch.input,
        launch.terminal, launch.port, launch.lease_end_micros, launch.spare_folder, launch.engine,
        launch.engine_env);
}

void RequestFields(auto& coder, auto& request) {
  coder(request.kind, request.command, request.input, request.terminal, request.terminal_type,
        request.rows, request.columns, request.port);
}

}  // namespace

std::string Encode(const Launch& launch) {
  Encoder encoder(kLaunchVersion);
  LaunchFields(encoder, launch);
  return encoder.Take();
}

std::optional<Launch> DecodeLaunch(std::string_view bytes) {
  if (!bytes.starts_with(kLaunchVersion)) return std::nullopt;
  Decoder decoder(bytes.substr(kLaunchVersion.size()));
  Launch launch;
  LaunchFields(decoder, launch);
  if (!decoder.complete()) return std::nullopt;
  return launch;
}

std::string Encode(const SessionRequest& request) {
  Encoder encoder(kRequestVersion);
  RequestFields(encoder, request);
  return encoder.Take();
}

std::optional<SessionRequest> DecodeRequest(std::string_view bytes) {
  if (!bytes.starts_with(kRequestVersion)) return std::nullopt;
  Decoder decoder(bytes.substr(kRequestVersion.size()));
  SessionRequest request;
  RequestFields(decoder, request);
  if (!decoder.complete()) return std::nullopt;
  return request;
}

std::optional<Status> ReadStatus(int journal) {
  Status status;
  if (pread(journal, &status, sizeof status, 0) != sizeof status) return std::nullopt;
  status.message.back() = '\0';
  return status;
}

bool WriteStatus(int journal, const Status& status) {
  return pwrite(journal, &status, sizeof status, 0) == sizeof status;
}

}  // namespace berth::shim
