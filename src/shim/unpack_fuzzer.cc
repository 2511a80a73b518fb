// Any bytes, read as a tar and as a gzipped one, change nothing outside the folder.

#include <filesystem>
#include <numeric>

#include "backends/local/testing/scratch_folder.h"
#include "shim/testing/gzipped.h"
#include "shim/unpack.h"

namespace berth::shim {
namespace {

namespace fs = std::filesystem;

// Mutations would seldom get past a header's checksum.
std::string WithChecksums(std::string tar) {
  for (size_t at = 0; at + 512 <= tar.size(); at += 512) {
    if (tar[at] == '\0' || tar[at + 148] != '0') continue;
    tar.replace(at + 148, 8, 8, ' ');
    const auto* header = reinterpret_cast<const unsigned char*>(&tar[at]);
    tar.replace(at + 148, 6, fmt::format("{:06o}", std::accumulate(header, header + 512, 0)));
  }
  return tar;
}

void Check(const Fd& archive) {
  const backends::local::ScratchFolder scratch;
  scratch.Write("outside", "kept");
  fs::create_directory(scratch.path() + "/in");
  fs::create_symlink("..", scratch.path() + "/in/u");
  fs::create_symlink("../outside", scratch.path() + "/in/o");
  const Outcome<> outcome = Unpack(archive.get(), scratch.path() + "/in", 1 << 20);
  BERTH_CHECK(outcome || (!outcome.error().empty() && !outcome.error().contains('\n')));
  BERTH_CHECK(std::distance(fs::directory_iterator(scratch.path()), {}) == 2);
  BERTH_CHECK(scratch.Read("outside") == "kept");
  BERTH_CHECK(fs::hard_link_count(scratch.path() + "/outside") == 1);
}

void Read(const std::string& bytes) {
  Check(Gzipped(WithChecksums(bytes)));
  const Fd raw(memfd_create("archive", MFD_CLOEXEC));
  BERTH_CHECK(WriteAll(raw.get(), bytes) && lseek(raw.get(), 0, SEEK_SET) == 0);
  Check(raw);
}

}  // namespace
}  // namespace berth::shim

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  berth::shim::Read(std::string(data, data + size));
  return 0;
}
