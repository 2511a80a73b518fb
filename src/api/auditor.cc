#include "api/auditor.h"

#include "schema/error_codes.h"

namespace berth::api {
namespace {

// Beyond so many, further strangers share a tally.
constexpr size_t kMostTallies = 100;

// Only fields that name something are read, since any other may hold a secret.
void NameObject(const Message& request, control::Deed& deed) {
  using Field = google::protobuf::FieldDescriptor;
  const auto find = [&request](const char* name, Field::CppType type) {
    const Field* field = request.GetDescriptor()->FindFieldByName(name);
    return field != nullptr && !field->is_repeated() && field->cpp_type() == type ? field : nullptr;
  };
  const auto* fields = request.GetReflection();
  if (const Field* id = find("id", Field::CPPTYPE_UINT64))
    deed.job = fields->GetUInt64(request, id);
  if (const Field* queue = find("queue", Field::CPPTYPE_STRING)) {
    deed.queue = fields->GetString(request, queue);
  }
  if (request.GetDescriptor() == v1::SubmitJobRequest::descriptor()) {
    deed.queue = static_cast<const v1::SubmitJobRequest&>(request).job().queue();
  }
}

// A message about the caller is safe to keep. One about the request may quote it.
std::string DescribeFailure(const Error& error) {
  if (error.code == ErrorCode::kUnauthenticated || error.code == ErrorCode::kDenied ||
      error.code == ErrorCode::kExhausted) {
    return error.message.substr(0, error.message.find(": "));
  }
  return error.field.empty() ? "" : "in " + error.field.substr(0, error.field.find_first_of(".["));
}

}  // namespace

void Auditor::Record(const control::Principal& caller, const std::string& method,
                     const Message* request, const Error* error) {
  const std::string outcome =
      error == nullptr ? control::kOutcomeOk : schema::ToMessage(*error).code();
  if (error != nullptr && !HasRoomFor(caller, outcome)) return;
  control::Deed deed{.method = method, .detail = error == nullptr ? "" : DescribeFailure(*error)};
  if (request != nullptr) NameObject(*request, deed);
  const auto write = [this, caller, outcome, now = loop_.Now()](const control::Deed& whole) {
    v1::AuditEntry entry = control::ToAuditEntry(caller, whole, now);
    entry.set_outcome(outcome);
    control::Audit(journal_, entry);
  };
  // Without its queue, the entry would be kept from that queue's operators.
  deed.job == 0 ? write(deed) : locate_(deed, write);
}

bool Auditor::HasRoomFor(const control::Principal& caller, const std::string& outcome) {
  if (!window_) window_ = loop_.After(kWindow, [this] { CloseWindow(); });
  Source source(caller.name, caller.name.empty() ? caller.address : "");
  if (caller.name.empty() && tallies_.size() >= kMostTallies && !tallies_.contains(source))
    source = {};
  Tally& tally = tallies_[source];
  uint32_t& of_all = caller.name.empty() ? of_strangers_ : of_known_;
  // Entries would pile up in memory while the store refuses writes.
  if (tally.recorded >= kMostOfOneCaller || of_all >= kMostOfAll || !journal_.problem().empty()) {
    ++tally.left_out[outcome];
    return false;
  }
  ++tally.recorded;
  ++of_all;
  return true;
}

void Auditor::CloseWindow() {
  window_.reset();
  if (!journal_.problem().empty()) {
    window_ = loop_.After(kWindow, [this] { CloseWindow(); });
    return;
  }
  for (const auto& [source, tally] : std::exchange(tallies_, {})) {
    for (const auto& [outcome, count] : tally.left_out) {
      v1::AuditEntry entry = control::ToAuditEntry(
          {.name = source.first, .address = source.second},
          {.detail = fmt::format("{} more like this, which were only counted", count)},
          loop_.Now());
      entry.clear_via();
      entry.set_outcome(outcome);
      entry.set_count(count);
      control::Audit(journal_, entry);
    }
  }
  of_known_ = of_strangers_ = 0;
}

}  // namespace berth::api
