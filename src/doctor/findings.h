#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "berth/v1/doctor.pb.h"

namespace berth::doctor {

// Gathers what the checks find. Texts may hold any bytes.
class Findings {
 public:
  using Items = std::vector<std::string>;

  void Ok(std::string_view check, std::string_view message, const Items& items = {});
  void Skip(std::string_view check, std::string_view why);
  void Warn(std::string_view check, std::string_view message, std::string_view fix,
            const Items& items = {});
  void Fail(std::string_view check, std::string_view message, std::string_view fix,
            const Items& items = {});
  // Fails if `end` is past, and warns if it is near. `what` is the subject of "expires".
  void JudgeExpiry(std::string_view check, std::string_view what, Time end, std::string_view fix);

  // Whether that check has said anything.
  bool Has(std::string_view check) const;
  const v1::Diagnosis& diagnosis() const { return diagnosis_; }
  // For people.
  std::string Text() const;

 private:
  void Add(v1::Finding::Status status, std::string_view check, std::string_view message,
           std::string_view fix, const Items& items);

  v1::Diagnosis diagnosis_;
};

}  // namespace berth::doctor
