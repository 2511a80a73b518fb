#include "control/testing/service_fixture.h"

namespace berth::control {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class BookingsTest : public ServiceTest {
 protected:
  v1::ListBookingsResponse Bookings(std::string_view json = "{}") {
    return Call(&Service::ListBookings, json).value();
  }
  std::vector<JobId> BookedIds(std::string_view fields) {
    std::vector<JobId> ids;
    std::string token;
    do {
      const auto page = Bookings(fmt::format(R"({{{}, "pageToken": "{}"}})", fields, token));
      for (const v1::Booking& booking : page.bookings()) ids.push_back(booking.job_id());
      token = page.next_page_token();
    } while (!token.empty());
    return ids;
  }
};

TEST_F(BookingsTest, AReservationFollowsTheWorkInItsWay) {
  const JobId running = Submit(R"("gpus": 2, "cpu": 3, "time": "1h", "name": "first")");
  const JobId reserved = Submit(fmt::format(R"({}, "time": "2h")", kWholeCluster));
  Submit(kWholeCluster);

  const v1::ListBookingsResponse page = Bookings();
  ASSERT_EQ(page.bookings_size(), 2);
  const v1::Booking& held = page.bookings(0);
  EXPECT_EQ(held.job_id(), running);
  EXPECT_EQ(held.name(), "first");
  EXPECT_EQ(held.end_time().seconds() - held.start_time().seconds(), 3600);
  ASSERT_EQ(held.seats_size(), 1);
  EXPECT_EQ(held.seats(0).devices_size(), 2);
  EXPECT_EQ(held.seats(0).cpu(), 3);

  const v1::Booking& promised = page.bookings(1);
  EXPECT_EQ(promised.state(), v1::Job::queued);
  EXPECT_EQ(promised.start_time().seconds(), held.end_time().seconds());
  EXPECT_EQ(promised.end_time().seconds() - promised.start_time().seconds(), 7200);
  ASSERT_EQ(promised.seats_size(), 2);
  EXPECT_EQ(promised.seats(1).gpus(), 8);
  EXPECT_THAT(BookedIds(R"("reserved": true)"), ElementsAre(reserved));

  Ended(running);
  EXPECT_EQ(Bookings().bookings(0).state(), v1::Job::starting);
  EXPECT_GT(Bookings().event(), page.event());
}

TEST_F(BookingsTest, OtherQueuesBookingsHaveNoNamesOnAnyPage) {
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "vision"}, {"name": "speech"}]})"));
  for (const char* queue : {"speech", "speech", "vision", "speech", "speech", "speech", "vision"}) {
    Submit(fmt::format(R"("queue": "{}", "name": "secret")", queue));
  }
  caller_.scope = std::make_shared<Scope>(Scope{.queues = {{"vision", Role::kUser}}});

  EXPECT_THAT(BookedIds(R"("pageSize": 1)"), ElementsAre(3, 7, 0, 0, 0, 0, 0));
  EXPECT_THAT(BookedIds(R"("pageSize": 4)"), ElementsAre(3, 7, 0, 0, 0, 0, 0));
  EXPECT_THAT(BookedIds(R"("jobId": [7, 1, 3, 3, 99])"), ElementsAre(3, 7));
  const v1::ListBookingsResponse page = Bookings(R"({"pageSize": 3})");
  EXPECT_EQ(page.next_page_token(), "7.1");
  EXPECT_EQ(page.bookings(2).name() + page.bookings(2).queue() + page.bookings(2).owner(), "");
  EXPECT_EQ(page.bookings(2).seats_size(), 1);
  // A token that is made up tells nothing of their numbers.
  EXPECT_EQ(Bookings(R"({"pageToken": "4.0"})").bookings_size(), 6);
  EXPECT_EQ(Bookings(R"({"pageToken": "5.0"})").bookings_size(), 6);
  EXPECT_THAT(Call(&Service::ListBookings, R"({"pageToken": "7"})").error().message,
              HasSubstr("not a page token"));
}

TEST_F(BookingsTest, ASearchFindsNamesAcrossManyJobs) {
  const JobId oldest = Submit(R"("name": "Needle-1")");
  for (int i = 0; i < 1200; ++i) Submit(kWholeCluster);
  const JobId newest = Submit(R"("name": "a-needle")");

  auto page = Call(&Service::ListJobs, R"({"search": "NEEDLE", "pageSize": 1})").value();
  ASSERT_EQ(page.jobs_size(), 1);
  EXPECT_EQ(page.jobs(0).id(), newest);
  page = Call(&Service::ListJobs,
              fmt::format(R"({{"search": "needle", "pageToken": "{}"}})", page.next_page_token()))
             .value();
  ASSERT_EQ(page.jobs_size(), 1);
  EXPECT_EQ(page.jobs(0).id(), oldest);
  EXPECT_EQ(page.next_page_token(), "");
}

}  // namespace
}  // namespace berth::control
