#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/text.h"
#include "cli/client.h"
#include "cli/describe.h"
#include "cli/describe_access.h"
#include "cli/table.h"
#include "cli/verbs.h"
#include "schema/timestamps.h"

namespace berth::cli {
namespace {

std::vector<std::string> QueuesOf(const v1::Token& token) {
  return {token.queues().begin(), token.queues().end()};
}

std::string DescribePowers(const v1::Token& token) {
  if (!token.pool().empty()) {
    return fmt::format("lets {} join pool {}",
                       token.max_uses() == 0 ? "agents" : Count(token.max_uses(), "agent"),
                       token.pool());
  }
  return fmt::format("acts as {} with the role {}{}", token.user(), token.role(),
                     token.queues().empty() ? "" : " in " + Enumerate(QueuesOf(token)));
}

std::string DescribeExpiry(const v1::Token& token) {
  if (!token.has_expire_time()) return "never";
  return schema::FromTimestamp(token.expire_time()) <= WallClock()
             ? "expired"
             : DescribeTime(token.expire_time());
}

std::string DescribeUses(const v1::Token& token) {
  if (token.pool().empty()) return "";
  return token.max_uses() == 0 ? std::to_string(token.uses())
                               : fmt::format("{}/{}", token.uses(), token.max_uses());
}

std::string DescribeJobsOf(const v1::AuditEntry& entry) {
  if (entry.job_id() == 0) return "";
  return entry.last_job_id() == 0 ? std::to_string(entry.job_id())
                                  : fmt::format("{}-{}", entry.job_id(), entry.last_job_id());
}

// To the second, in local time.
std::string DescribeInstant(const google::protobuf::Timestamp& time) {
  return fmt::format("{}:{:02}", FormatTime(schema::FromTimestamp(time), Time()),
                     time.seconds() % 60);
}

Result<v1::ListAuditResponse> FetchAudit(const Invocation& invocation) {
  constexpr uint32_t kUsualEntries = 50;
  constexpr uint32_t kLargestPage = 1000;
  v1::ListAuditRequest request;
  for (const char* flag : {"since", "until", "user", "method", "outcome", "queue"}) {
    BERTH_TRY(invocation.Fill(flag, request));
  }
  BERTH_TRY(invocation.Fill("job", request, "jobId"));
  if (invocation.Has("job") && request.job_id() == 0) return Misuse("jobs are numbered from 1");
  uint32_t limit = invocation.Has("since") ? UINT32_MAX : kUsualEntries;
  if (invocation.Has("limit")) limit = ParseNumber<uint32_t>(invocation.Get("limit")).value_or(0);
  if (limit == 0) return Misuse("--limit is a number above 0, not \"{}\"", invocation.Get("limit"));
  BERTH_ASSIGN(Client client, Client::For(invocation));
  v1::ListAuditResponse all;
  do {
    request.set_page_size(std::min(limit, kLargestPage));
    BERTH_ASSIGN(const auto page, client.Call<v1::ListAuditResponse>("ListAudit", request));
    all.mutable_entries()->MergeFrom(page.entries());
    all.set_next_page_token(page.next_page_token());
    request.set_page_token(page.next_page_token());
    limit -= std::min<uint32_t>(limit, page.entries_size());
  } while (limit > 0 && !request.page_token().empty());
  return all;
}

}  // namespace

std::string DescribeCaller(const v1::Server& server) {
  std::map<std::string, std::vector<std::string>> by_role;
  for (const auto& [queue, role] : server.queue_roles()) by_role[role].push_back(queue);
  std::vector<std::string> parts;
  for (auto& [role, queues] : by_role) {
    std::ranges::sort(queues);
    parts.push_back(fmt::format("{} in {}", role, Enumerate(queues)));
  }
  if (parts.empty()) parts.push_back(server.role());
  if (server.has_expire_time()) parts.push_back("until " + DescribeTime(server.expire_time()));
  return fmt::format("{} ({})", server.user(), Join(parts, "; "));
}

Result<int> CreateToken(const Invocation& invocation) {
  v1::CreateTokenRequest request;
  for (const char* flag : {"name", "user", "role", "pool", "expires"}) {
    BERTH_TRY(invocation.Fill(flag, request));
  }
  BERTH_TRY(invocation.Fill("queue", request, "queues"));
  BERTH_TRY(invocation.Fill("max-uses", request, "maxUses"));
  if (invocation.Has("max-uses") && (request.max_uses() == 0 || request.pool().empty())) {
    return Misuse("--max-uses is a number above 0, and is for a join token, which --pool makes");
  }
  BERTH_ASSIGN(Client client, Client::For(invocation));
  Result<v1::CreateTokenResponse> made =
      client.Call<v1::CreateTokenResponse>("CreateToken", request);
  if (!made && made.error().field == "queues") made.error().field = "queue";
  if (!made) return std::unexpected(made.error());
  const v1::Token& token = made->token();
  Remark(
      fmt::format("token {} {}{}; its secret is shown only now", token.id(), DescribePowers(token),
                  token.has_expire_time() ? ", until " + DescribeTime(token.expire_time()) : ""));
  return invocation.WantsJson() ? PrintJson(*made) : Print(made->secret() + "\n");
}

Result<int> ListTokens(const Invocation& invocation) {
  BERTH_ASSIGN(Client client, Client::For(invocation));
  BERTH_ASSIGN(const auto all,
               client.Call<v1::ListTokensResponse>("ListTokens", v1::ListTokensRequest()));
  if (invocation.WantsJson()) return PrintJson(all);
  Table table({"ID", "NAME", "USER", "ROLE", "QUEUES", "POOL", "USES", "CREATED", "EXPIRES"});
  for (const v1::Token& token : all.tokens()) {
    table.Add({token.id(), token.name(), token.user(), token.role(), Join(QueuesOf(token), ","),
               token.pool(), DescribeUses(token), DescribeTime(token.create_time()),
               DescribeExpiry(token)});
  }
  return Print(table.Text());
}

Result<int> RevokeToken(const Invocation& invocation) {
  v1::RevokeTokenRequest request;
  request.set_id(EscapeRawBytes(invocation.operands[0]));
  BERTH_ASSIGN(Client client, Client::For(invocation));
  BERTH_ASSIGN(const auto token, client.Call<v1::Token>("RevokeToken", request));
  Remark(fmt::format("token {} of {} is revoked", token.id(), token.user()));
  return 0;
}

Result<int> ShowAudit(const Invocation& invocation) {
  BERTH_ASSIGN(const v1::ListAuditResponse all, FetchAudit(invocation));
  if (invocation.WantsJson()) return PrintJson(all);
  const bool csv = invocation.Get("output") == "csv";
  if (all.entries().empty() && !csv) {
    Remark("the audit trail has no such entry");
    return 0;
  }
  Table table =
      csv ? Table({"time", "user", "via", "from", "method", "outcome", "queue", "job", "detail"})
          : Table({"TIME", "USER", "VIA", "FROM", "METHOD", "OUTCOME", "QUEUE", "JOB", "DETAIL"});
  for (const v1::AuditEntry& entry : std::views::reverse(all.entries())) {
    table.Add({csv ? google::protobuf::util::TimeUtil::ToString(entry.time())
                   : DescribeInstant(entry.time()),
               entry.user(), entry.via(), entry.address(), entry.method(), entry.outcome(),
               entry.queue(), DescribeJobsOf(entry), entry.detail()});
  }
  if (!all.next_page_token().empty() && !invocation.Has("limit")) {
    Remark("there are earlier entries, which --since or --limit shows");
  }
  return Print(csv ? table.Csv() : table.Text());
}

}  // namespace berth::cli
