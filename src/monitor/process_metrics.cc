#include "monitor/process_metrics.h"

#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "base/version.h"
#include "monitor/sheet.h"
#include "net/certificate.h"

namespace berth::monitor {
namespace {

// Under the names that Prometheus' own client libraries use.
void ReportProcess(Time start_time, Sheet& sheet) {
  sheet.Gauge("process_start_time_seconds", "When the process started, in Unix time.")
      .Add(ToSeconds(start_time.time_since_epoch()));
  timespec cpu{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
  sheet.Counter("process_cpu_seconds_total", "User and system CPU time.")
      .Add(static_cast<double>(cpu.tv_sec) + static_cast<double>(cpu.tv_nsec) / 1e9);

  const std::string statm = ReadFile("/proc/self/statm").value_or("");
  if (const auto pages = Split(statm, ' '); pages.size() > 1) {
    const auto bytes = [](std::string_view count) {
      return ParseNumber<double>(count).value_or(0) * static_cast<double>(sysconf(_SC_PAGESIZE));
    };
    sheet.Gauge("process_virtual_memory_bytes", "Address space in use.").Add(bytes(pages[0]));
    sheet.Gauge("process_resident_memory_bytes", "Memory in use.").Add(bytes(pages[1]));
  }

  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  sheet.Gauge("process_max_fds", "The most file descriptors that may be open.")
      .Add(static_cast<double>(files.rlim_cur));
  std::error_code failure;
  double open = 0;
  for (std::filesystem::directory_iterator each("/proc/self/fd", failure), end;
       !failure && each != end; each.increment(failure)) {
    ++open;
  }
  // Listing them takes one, which fails when none is left.
  if (failure == std::errc::too_many_files_open) open = static_cast<double>(files.rlim_cur);
  sheet.Gauge("process_open_fds", "Open file descriptors.").Add(open);
}

}  // namespace

std::optional<Time> ProcessFacts::CertificateExpiry() const {
  return tls ? net::ExpiryOf(tls->Current()->chain_pem) : std::nullopt;
}

std::string ProcessMetrics(const ProcessFacts& facts, bool leads) {
  Sheet sheet;
  sheet.Gauge("berth_build_info", "Always 1.").Add({{"version", kVersion}}, 1);
  sheet.Gauge("berth_leader", "1 if this server acts, 0 while it stands by or starts.")
      .Add(leads ? 1 : 0);
  const auto expiry = sheet.Gauge("berth_certificate_expiry_timestamp_seconds",
                                  "When the certificate that it serves runs out, in Unix time.");
  if (const auto end = facts.CertificateExpiry()) expiry.Add(ToSeconds(end->time_since_epoch()));

  const auto size = sheet.Gauge("berth_state_disk_size_bytes", "Of the state folder's disk.");
  const auto free = sheet.Gauge("berth_state_disk_free_bytes", "What is left of that.");
  if (struct statvfs disk{}; statvfs(facts.state_folder.c_str(), &disk) == 0) {
    size.Add(static_cast<double>(disk.f_blocks) * static_cast<double>(disk.f_frsize));
    free.Add(static_cast<double>(disk.f_bavail) * static_cast<double>(disk.f_frsize));
  }
  ReportProcess(facts.start_time, sheet);
  return sheet.Text();
}

}  // namespace berth::monitor
