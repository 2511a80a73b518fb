// Any bytes, read as a trace and as a cluster, are taken or refused with the file's name.

#include <sys/mman.h>

#include "base/check.h"
#include "base/files.h"
#include "sim/inputs.h"

namespace berth::sim {
namespace {

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) { BERTH_CHECK(WriteAll(fd_.get(), bytes)); }
  std::string path() const { return fmt::format("/proc/self/fd/{}", fd_.get()); }

 private:
  Fd fd_{memfd_create("input", MFD_CLOEXEC)};
};

void Check(const MemoryFile& trace, const MemoryFile& cluster, Mode mode) {
  const std::string cluster_path = cluster.path();
  const Result<Workload> workload = ReadWorkload(trace.path(), {&cluster_path, 1}, mode, false);
  BERTH_CHECK(workload || workload.error().message.starts_with("/proc/self/fd/"));
}

void Read(std::string_view bytes) {
  static const MemoryFile good_trace("1 0 0 10 1 -1 -1 1 20 -1 1 1 1 1 1 1 -1 -1\n");
  static const MemoryFile good_cluster("nodes: [{count: 2, cpu: 64, memory: 256Gi, gpus: 8}]");
  const MemoryFile input(bytes);
  const Mode mode = bytes.size() % 2 == 0 ? Mode::kTimed : Mode::kFill;
  Check(input, good_cluster, mode);
  Check(good_trace, input, mode);
}

}  // namespace
}  // namespace berth::sim

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  berth::sim::Read({reinterpret_cast<const char*>(data), size});
  return 0;
}
