#include "control/jobs/packer.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace berth::control {
namespace {

TEST(PackerTest, GivesBackWhatItWasGivenWhateverCameBetween) {
  std::mt19937 random(1);  // NOLINT(*-msc*, bugprone-random-generator-seed)
  std::vector<std::string> records;
  std::vector<Packed> packed;
  {
    Packer packer;
    std::string record;
    for (int i = 0; i < 2000; ++i) {
      // Some are larger than LZ4's window, and some smaller than its least match.
      if (i % 20 == 0) {
        record.resize(random() % (size_t{1} << (random() % 19)));
        for (char& byte : record) byte = static_cast<char>(random() % (i % 40 == 0 ? 256 : 3));
      }
      if (!record.empty()) record[random() % record.size()] = static_cast<char>(random());
      records.push_back(record);
      packed.push_back(packer.Pack(record));
    }
  }
  for (size_t i = 0; i < records.size(); ++i) ASSERT_EQ(packed[i].Unpack(), records[i]) << i;
  EXPECT_EQ(Packed().Unpack(), "");
}

}  // namespace
}  // namespace berth::control
