#include "api/request_size.h"

#include <gmock/gmock.h>

#include "api/grpc_listener.h"
#include "berth/v1/api.pb.h"
#include "schema/value.h"

namespace berth::api {
namespace {

TEST(RequestSizeTest, CountsTheValuesOfInnerMessages) {
  v1::SubmitJobsRequest request;
  // The job and its role count as one each.
  v1::Role& role = *request.add_jobs()->add_roles();
  for (size_t i = 2; i < schema::kMostRequestValues; ++i) role.add_args("x");
  const auto& type = *v1::SubmitJobsRequest::descriptor();
  EXPECT_TRUE(CheckValueCount(request.SerializeAsString(), type));
  request.add_jobs();
  EXPECT_THAT(CheckValueCount(request.SerializeAsString(), type).error().message,
              testing::HasSubstr("at most 2000000 values"));
}

TEST(RequestSizeTest, LeavesEndlessNestingToTheParser) {
  constexpr char kStartOfGroup = 0x7B;
  EXPECT_TRUE(CheckValueCount(std::string(5'000'000, kStartOfGroup), *v1::Error::descriptor()));
}

TEST(GrpcPeerTest, IsReadInEachOfItsForms) {
  EXPECT_EQ(EndpointOfGrpcPeer("ipv4:10.0.0.7:51234"), "10.0.0.7:51234");
  EXPECT_EQ(EndpointOfGrpcPeer("ipv6:[::1]:80"), "::1:80");
  EXPECT_EQ(EndpointOfGrpcPeer("ipv6:%5Bfe80::1%252%5D:80"), "fe80::1:80");
}

}  // namespace
}  // namespace berth::api
