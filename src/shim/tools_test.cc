// berth-shim as it is run in a container.

#include <elf.h>
#include <gmock/gmock.h>

#include <cstring>

#include "backends/local/testing/scratch_folder.h"
#include "base/process.h"

namespace berth::shim {
namespace {

using testing::MatchesRegex;

class ToolsTest : public testing::Test {
 protected:
  ProcessOutput Shell(const std::string& script, std::vector<std::string> argv = {}) {
    const std::string prelude = fmt::format("cd '{}'; shim='{}'\n", folder_.path(), shim_);
    argv.insert(argv.end(), {"sh", "-c", prelude + script});
    return RunProcess({.argv = argv}, std::chrono::seconds(60)).value_or(ProcessOutput{-1});
  }

  const backends::local::ScratchFolder folder_;
  const std::string shim_ = *SiblingProgram("../berth-shim");
};

TEST_F(ToolsTest, FitsInAConfigMapAndNeedsNoLoader) {
#ifdef BERTH_SANITIZED
  GTEST_SKIP() << "a sanitizer's runtime is neither small nor static";
#endif
  const std::string program = *ReadFile(shim_);
  EXPECT_LE(program.size(), 950'000);
  Elf64_Ehdr file;
  std::memcpy(&file, program.data(), sizeof file);
  for (size_t i = 0; i < file.e_phnum; ++i) {
    Elf64_Phdr segment;
    std::memcpy(&segment, &program[file.e_phoff + i * sizeof segment], sizeof segment);
    EXPECT_NE(segment.p_type, PT_INTERP);
  }
}

TEST_F(ToolsTest, UnpacksWithoutEndOfFileAndReleasesWhoAwaits) {
  const ProcessOutput ran = Shell(R"(
      echo hello > a; tar -czf a.tgz a; mkfifo pipe; exec 3<> pipe; cat a.tgz >&3
      ($shim await done && cat new/in/a) &
      $shim unpack new/in --then done < pipe && wait)");
  EXPECT_EQ(ran.out, "hello\n") << ran.err;
}

TEST_F(ToolsTest, AFailureIsOneLineAndReleasesNobody) {
  const ProcessOutput ran = Shell("echo junk | $shim unpack in --then done; echo $?; ls");
  EXPECT_EQ(ran.out, "1\nin\n");
  EXPECT_THAT(ran.err, MatchesRegex("berth-shim: [^\n]*not gzipped[^\n]*\n"));
  EXPECT_EQ(Shell("$shim unpack").exit_code, 2);
}

TEST_F(ToolsTest, AwaitEndsOnSigterm) {
  EXPECT_EQ(Shell("timeout --preserve-status 0.1 $shim await never").exit_code, 143);
}

TEST_F(ToolsTest, SignalsOnlyThoseWhoHandleIt) {
  // It signals all that it can see, so it must see nothing but this test's processes.
  const std::vector<std::string> apart = {"unshare", "--map-root-user", "--pid", "--kill-child",
                                          "--mount-proc"};
  if (Shell("test $$ = 1", apart).exit_code != 0) GTEST_SKIP() << "no PID namespace can be made";
  folder_.Write("catches.py", R"(
import signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: sys.exit())
open("catches", "w").close()
while True:
    time.sleep(0.01)
)");
  folder_.Write("waits.py", R"(
import signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
open(sys.argv[1], "w").close()
while sys.argv[1] == "polls" and not signal.sigpending():
    time.sleep(0.01)
signal.sigwait([signal.SIGUSR1])
)");
  const ProcessOutput ran = Shell(R"sh(
      test $$ = 1 || exit
      trap 'echo first process' USR1
      sh -c 'python3 catches.py; : > survived' &
      catches=$!
      python3 waits.py polls & polls=$!
      python3 waits.py sleeps & sleeps=$!
      sleep 100 & bystander=$!
      for file in catches polls sleeps; do $shim await $file; done
      until grep -q '^SigBlk:.0*$' /proc/$sleeps/status; do sleep 0.01; done
      $shim signal 10
      wait $catches && wait $polls && wait $sleeps && ls survived
      kill $bystander; wait $bystander; echo $?
      $shim signal USR1; echo $?)sh",
                                  apart);
  EXPECT_EQ(ran.out, "3\nsurvived\n143\n2\n") << ran.err;
}

}  // namespace
}  // namespace berth::shim
