#include "shim/unpack.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <numeric>

#include "backends/local/testing/scratch_folder.h"
#include "base/process.h"
#include "shim/testing/gzipped.h"

namespace berth::shim {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

std::string Entry(char type, const std::string& name, const std::string& target = "",
                  std::string content = "") {
  std::string header(512, '\0');
  const auto put = [&](size_t at, const std::string& text) { text.copy(&header[at], text.size()); };
  put(0, name);
  put(100, "0006777");
  put(124, fmt::format("{:011o}", content.size()));
  put(148, std::string(8, ' ') + type + target);
  put(257, "ustar");
  put(148, fmt::format("{:06o}", std::accumulate(header.begin(), header.end(), 0)));
  content.resize((content.size() + 511) / 512 * 512);
  return header + content;
}

std::string File(const std::string& name) { return Entry('0', name, "", "changed"); }

const std::string kEnd(1024, '\0');

class UnpackTest : public testing::Test {
 protected:
  // Why it failed; empty if it did not.
  std::string Problem(const Fd& archive) {
    const Outcome<> outcome = Unpack(archive.get(), in_, 1 << 20);
    return outcome ? "" : outcome.error();
  }

  std::string Problem(const std::string& entries) {
    fs::remove_all(in_);
    return Problem(Gzipped(entries + kEnd));
  }

  void Shell(const std::string& script) {
    const auto ran = RunProcess({.argv = {"sh", "-ec", "cd " + folder_.path() + "; " + script}},
                                std::chrono::seconds(60));
    ASSERT_EQ(ran->exit_code, 0) << ran->out << ran->err;
  }

  Fd Open(const std::string& name) {
    return Fd(open((folder_.path() + "/" + name).c_str(), O_RDONLY | O_CLOEXEC));
  }

  const backends::local::ScratchFolder folder_;
  const std::string in_ = folder_.path() + "/in";
};

TEST_F(UnpackTest, ReadsWhatGnuTarWrites) {
  for (const std::string format : {"ustar", "pax", "gnu"}) {
    const std::string deep = std::string(70, 'a') + "/" + std::string(70, 'b');
    const std::string far = format == "ustar" ? "near" : deep + "/" + std::string(200, 'c');
    Shell(fmt::format(
        "rm -rf from in; mkdir -p from/empty from/{0}; cd from; seq 50000 > {0}/numbers; "
        "echo far > {1}; ln -s {1} link; ln -s /nowhere dangling; echo é > 'é ü'; : > nothing; "
        "echo true > run; chmod +x run; ln run again; tar --format={2} -czf ../a.tgz .",
        deep, far, format));
    EXPECT_EQ(Problem(Open("a.tgz")), "") << format;
    Shell("diff -r --no-dereference from in; test -x in/run; test ! -x in/nothing");
  }
}

TEST_F(UnpackTest, WritesNothingOutside) {
  folder_.Write("outside", "kept");
  const std::string outside = folder_.path() + "/outside";
  const std::string up = Entry('2', "up", "..");
  EXPECT_THAT(Problem(File(outside)), HasSubstr("leads out"));
  EXPECT_THAT(Problem(File("a/../../outside")), HasSubstr("leads out"));
  EXPECT_THAT(Problem(Entry('x', "p", "", "19 path=../outside\n") + File("a")),
              HasSubstr("leads out"));
  EXPECT_THAT(Problem(Entry('L', "p", "", "../outside") + File("a")), HasSubstr("leads out"));
  EXPECT_THAT(Problem(Entry('x', "p", "", std::string("19 path=..\0/utside\n", 19)) + File("a")),
              HasSubstr("cannot be a file's name"));
  EXPECT_THAT(Problem(up + File("up/outside")), HasSubstr("through a symlink"));
  EXPECT_THAT(Problem(up + Entry('5', "up/new/")), HasSubstr("through a symlink"));
  EXPECT_THAT(Problem(Entry('1', "hard", "../outside")), HasSubstr("leads out"));
  EXPECT_THAT(Problem(up + Entry('1', "hard", "up/outside")), HasSubstr("through a symlink"));
  EXPECT_THAT(Problem(Entry('3', "null\n")), HasSubstr("\"null?\" is a device"));

  EXPECT_EQ(Problem(Entry('2', "soft", outside) + Entry('1', "hard", "soft") + File("soft") +
                    File("hard")),
            "");
  EXPECT_EQ(folder_.Read("in/soft") + folder_.Read("in/hard"), "changedchanged");
  EXPECT_EQ(fs::status(in_ + "/soft").permissions() & fs::perms::set_uid, fs::perms::none);
  EXPECT_EQ(folder_.Read("outside"), "kept");
  EXPECT_EQ(fs::hard_link_count(outside), 1);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 2);
}

TEST_F(UnpackTest, BoundsWhatItMakes) {
  const std::string zeros(8 << 20, '\0');
  EXPECT_THAT(Problem(Entry('0', "zeros", "", zeros)), HasSubstr("more than 1 MiB"));
  EXPECT_LT(fs::file_size(in_ + "/zeros"), 2 << 20);
  EXPECT_THAT(Problem(kEnd + zeros), HasSubstr("more than 1 MiB"));
  std::string folders;
  for (int i = 0; i < 100; ++i) folders += Entry('5', fmt::format("{}/a/a/a/a/a/a/a/a", i));
  EXPECT_THAT(Problem(folders), HasSubstr("more than 1 MiB"));

  Shell("head -c 3M /dev/urandom > noise; tar -czf a.tgz noise");
  EXPECT_EQ(Problem(Open("a.tgz")), "");
}

TEST_F(UnpackTest, NoticesDamage) {
  const std::string whole = *ReadAll(Gzipped(File("a") + kEnd).get());
  const auto problem = [&](const std::string& bytes) {
    folder_.Write("a.tgz", bytes);
    return Problem(Open("a.tgz"));
  };
  EXPECT_EQ(problem(whole), "");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(problem(whole.substr(0, size)), HasSubstr("cut short")) << size;
  }
  std::string flipped = whole;
  flipped[whole.size() - 6] ^= 1;
  EXPECT_THAT(problem(flipped), HasSubstr("damaged"));
  EXPECT_THAT(problem("plain text"), HasSubstr("not gzipped"));
  EXPECT_THAT(Problem(Gzipped(File("a"))), HasSubstr("cut short"));
  EXPECT_THAT(Problem(std::string(512, 'x')), HasSubstr("not a tar"));
  EXPECT_THAT(Problem(Entry('x', "p", "", "99 path=a\n") + File("a")), HasSubstr("damaged"));
}

}  // namespace
}  // namespace berth::shim
