#include "backends/upload_cache.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "backends/local/testing/scratch_folder.h"
#include "base/manual_loop.h"

namespace berth::backends {
namespace {

using Answer = std::optional<Result<UploadCache::Archive>>;

class UploadCacheTest : public testing::Test {
 protected:
  Subscription Fetch(Answer& answer, const std::string& owner = "ada") {
    internal::UploadKey key;
    key.set_owner(owner);
    key.set_id("code");
    key.set_size(6);
    Subscription fetch = cache_.Fetch(key, [&answer](auto archive) { answer = archive; });
    Settle();
    return fetch;
  }

  void Reply(const std::string& data, const std::string& problem = "") {
    internal::UploadPart part = asked_.back();
    part.set_data(data);
    part.set_problem(problem);
    cache_.OnPart(part);
    Settle();
  }

  void Settle() { loop_.Advance(std::chrono::seconds(1)); }

  const local::ScratchFolder folder_;
  const std::string uploads_ = folder_.path() + "/uploads";
  ManualLoop loop_;
  std::vector<internal::UploadPart> asked_;
  UploadCache cache_{loop_, uploads_,
                     [this](const auto& event) { asked_.push_back(event.upload_wanted()); }};
};

TEST_F(UploadCacheTest, FetchesOnceForAllAndKeepsTheFileWhileItIsHeld) {
  Answer first;
  Answer late;
  Subscription fetch = Fetch(first);
  Reply("abc");
  EXPECT_EQ(asked_.back().offset(), 3);
  cache_.OnPart(asked_.front());  // repeated
  EXPECT_FALSE(first);
  Reply("def");
  EXPECT_EQ(ReadFile(*first.value().value()).value_or(""), "abcdef");

  fetch = Fetch(late);
  EXPECT_EQ(*late.value().value(), ***first);
  EXPECT_EQ(asked_.size(), 2);
  fetch.reset();
  first.reset();
  EXPECT_FALSE(std::filesystem::is_empty(uploads_));
  late.reset();
  EXPECT_TRUE(std::filesystem::is_empty(uploads_));
}

TEST_F(UploadCacheTest, OwnersDoNotShare) {
  Answer own;
  Answer other;
  const Subscription fetches[] = {Fetch(own), Fetch(other, "bob")};
  Reply("abcdef");
  EXPECT_TRUE(other);
  EXPECT_FALSE(own);
}

TEST_F(UploadCacheTest, AFailureIsReportedAndNotRemembered) {
  Answer answer;
  const Subscription failed = Fetch(answer);
  Reply("", "it has expired");
  EXPECT_EQ(answer.value().error().message, "it has expired");
  const Subscription cut_short = Fetch(answer);
  Reply("");
  EXPECT_THAT(answer.value().error().message, testing::HasSubstr("cut short"));
  const Subscription again = Fetch(answer);
  Reply("abcdef");
  EXPECT_TRUE(answer.value());
}

TEST_F(UploadCacheTest, ADroppedFetchAsksNoMoreAndLeavesNothing) {
  Answer answer;
  Fetch(answer).reset();
  Reply("abc");
  EXPECT_EQ(asked_.size(), 1);
  EXPECT_FALSE(answer);
  EXPECT_TRUE(std::filesystem::is_empty(uploads_));
}

TEST_F(UploadCacheTest, ClearsWhatAnEarlierServerLeft) {
  folder_.Write("uploads/1.tar.gz");
  const UploadCache next(loop_, uploads_, {});
  EXPECT_FALSE(std::filesystem::exists(uploads_));
}

}  // namespace
}  // namespace berth::backends
