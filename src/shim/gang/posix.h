#pragma once

// What the processes of a gang all need of the system.

#include <sys/signalfd.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shim/descriptor.h"
#include "shim/outcome.h"
#include "shim/words.h"

namespace berth::shim {

// Blocks.
bool WriteFully(int fd, std::string_view bytes);
// One line on standard error, as in "srun: error: ...".
void Say(std::string_view speaker, std::initializer_list<std::string_view> parts);
std::string CurrentFolder();
// Makes the folders above it too. It is always written at its end, since others may write there.
Outcome<Descriptor> OpenOutputFile(const std::string& path, bool append);

// Blocks every signal, and has them arrive here instead.
class Signals {
 public:
  Signals();

  int fd() const { return fd_.get(); }
  std::optional<signalfd_siginfo> Next() const;

 private:
  Descriptor fd_;
};

// A gang's connections need more descriptors than is usual. Become undoes this.
void AllowManyFiles();
// What `ulimit` has set for this process, without AllowManyFiles.
std::vector<uint64_t> OwnLimits();
// Before Become: takes another process's OwnLimits, as far as this one's hard limits allow.
void AdoptLimits(const std::vector<uint64_t>& limits);
// After a fork: closes all descriptors but the standard ones and `kept`.
void CloseAllBut(int kept);
// After a fork: runs `command`, or says why not and exits as a shell would.
[[noreturn]] void Become(const Words& command, const Variables& env);

}  // namespace berth::shim
