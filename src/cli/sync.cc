#include "cli/sync.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <tuple>

#include "base/digest.h"
#include "base/quantity.h"
#include "base/text.h"
#include "berth/v1/api.pb.h"
#include "cli/archive.h"
#include "cli/terminal.h"

namespace berth::cli {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

constexpr size_t kPartBytes = size_t{1} << 20U;
constexpr size_t kMostNamed = 5;

std::string Bytes(uint64_t size) { return FormatBytes(static_cast<int64_t>(size)); }

// A line on a terminal that redraws itself while slow work goes on, and is gone afterwards.
class Progress {
 public:
  Progress(std::string_view work, uint64_t total) : work_(work), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Clear(); }

  void Show(uint64_t done) {
    if (!on_terminal_ || Clock::now() < due_) return;
    due_ = Clock::now() + 100ms;
    shown_ = true;
    std::ignore =
        WriteAll(STDERR_FILENO, fmt::format("\rberth: {} {} of {} ({}%)\x1b[K", work_, Bytes(done),
                                            Bytes(total_), done * 100 / total_));
  }

  void Clear() {
    if (std::exchange(shown_, false)) std::ignore = WriteAll(STDERR_FILENO, "\r\x1b[K");
  }

 private:
  std::string_view work_;
  uint64_t total_;
  bool on_terminal_ = isatty(STDERR_FILENO) == 1;
  Deadline due_;
  bool shown_ = false;
};

std::string FirstFew(std::vector<std::string> names) {
  if (const size_t count = names.size(); count > kMostNamed) {
    names.resize(kMostNamed);
    names.push_back(fmt::format("{} more", count - kMostNamed));
  }
  return Enumerate(names);
}

void MentionOddFiles(const FolderListing& listing) {
  if (!listing.special.empty()) {
    Remark("sockets, pipes and devices are not synced: " + FirstFew(listing.special));
  }
  std::vector<std::string> outward;
  for (const FolderEntry& entry : listing.entries) {
    if (entry.kind != FolderEntry::Kind::kLink) continue;
    const auto target =
        (std::filesystem::path(entry.path).parent_path() / entry.target).lexically_normal();
    if (target.is_absolute() || *target.begin() == "..") outward.push_back(entry.path);
  }
  if (!outward.empty()) {
    Remark("links that lead out of the folder are synced without their targets: " +
           FirstFew(outward));
  }
}

std::string Largest(const std::map<std::string, uint64_t>& sizes) {
  std::vector<std::pair<std::string, uint64_t>> sorted(sizes.begin(), sizes.end());
  std::ranges::sort(sorted, [](const auto& a, const auto& b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  sorted.resize(std::min(sorted.size(), kMostNamed));
  std::string lines;
  for (const auto& [path, size] : sorted) lines += fmt::format("\n  {:>8}  {}", Bytes(size), path);
  return lines;
}

std::unexpected<Error> TooLarge(const std::string& folder, const FolderListing& listing,
                                uint64_t limit) {
  std::map<std::string, uint64_t> files;
  std::map<std::string, uint64_t> folders;
  for (const FolderEntry& entry : listing.entries) {
    if (entry.size == 0) continue;
    files[entry.path] = entry.size;
    if (entry.path.contains('/'))
      folders[entry.path.substr(0, entry.path.find('/') + 1)] += entry.size;
  }
  return Fail(ErrorCode::kRefused,
              "{} packs to more than the server's limit of {}: list what the job does not need in "
              ".gitignore\nIts largest files:{}{}{}",
              folder, Bytes(limit), Largest(files),
              folders.empty() ? "" : "\nIts largest folders:", Largest(folders));
}

// False if the server had it all.
Result<bool> Upload(Client& client, const std::string& id, const std::string& archive) {
  v1::PutUploadRequest request;
  request.set_id(id);
  request.set_size(archive.size());
  Progress progress("uploading", archive.size());
  for (Retry retry(30s);;) {
    const auto upload = client.Call<v1::Upload>("PutUpload", request);
    if (!upload) {
      progress.Clear();
      if (client.was_refused() || !retry.After(upload.error()))
        return std::unexpected(upload.error());
      continue;
    }
    retry.Succeeded();
    if (upload->received() >= archive.size()) return !request.data().empty();
    progress.Show(upload->received());
    request.set_offset(upload->received());
    request.set_data(archive.substr(upload->received(), kPartBytes));
  }
}

template <typename T>
Result<T> WithRemedy(Result<T> result) {
  if (!result) result.error().message += ". To leave it out, list it in .gitignore";
  return result;
}

}  // namespace

Result<std::string> SyncFolder(Client& client, const std::string& folder, bool dry_run) {
  BERTH_ASSIGN(const auto server, client.Call<v1::Server>("GetServer", v1::GetServerRequest()));
  BERTH_ASSIGN(const FolderListing listing, WithRemedy(ListFolder(folder)));
  int64_t files = 0;
  uint64_t size = 0;
  for (const FolderEntry& entry : listing.entries) {
    if (entry.kind != FolderEntry::Kind::kFolder) ++files;
    size += entry.size;
  }
  if (files == 0 && listing.ignored > 0) {
    return Invalid("git ignores every file in {0}: `git check-ignore -v {0}/*` shows why", folder);
  }
  MentionOddFiles(listing);

  Progress progress("packing", size);
  BERTH_ASSIGN(const std::optional<std::string> archive,
               WithRemedy(Pack(folder, listing.entries, server.upload_limit(),
                               [&progress](uint64_t done) { progress.Show(done); })));
  progress.Clear();
  if (!archive) return TooLarge(folder, listing, server.upload_limit());

  std::string id = Sha256Hex(*archive);
  bool was_new = true;
  if (!dry_run) {
    BERTH_ASSIGN(was_new, Upload(client, id, *archive));
  }
  Remark(fmt::format("{} {}: {}, {} packed{}", dry_run ? "would sync" : "synced", folder,
                     Count(files, "file"), Bytes(archive->size()),
                     was_new ? "" : ", which the server had"));
  return id;
}

}  // namespace berth::cli
