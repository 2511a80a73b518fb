#include "control/requests/bookings.h"

#include <algorithm>

#include "base/quantity.h"
#include "control/requests/pages.h"
#include "core/saved_reservation.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

// Where a page begins. It counts the jobs that the reader does not see, so as not to name them.
struct BookingCursor {
  JobId last_seen = 0;
  uint64_t unseen_since = 0;
};

Result<BookingCursor> ParseCursor(std::string_view token) {
  if (token.empty()) return BookingCursor{};
  const size_t dot = token.find('.');
  if (dot == std::string_view::npos) return NotAPageToken();
  const auto last_seen = ParseNumber<JobId>(token.substr(0, dot));
  const auto unseen_since = ParseNumber<uint64_t>(token.substr(dot + 1));
  if (!last_seen || !unseen_since) return NotAPageToken();
  return BookingCursor{*last_seen, *unseen_since};
}

template <typename Devices>
void AddSeat(const std::string& node, const Devices& devices, const internal::Demand& held,
             v1::Booking& booking) {
  v1::Booking::Seat& seat = *booking.add_seats();
  seat.set_node(node);
  for (const auto device : devices) seat.add_devices(static_cast<uint32_t>(device));
  seat.set_gpus(static_cast<double>(held.gpu_milli()) / kMilli);
  if (const auto cpu = held.resources().find(std::string(kCpu)); cpu != held.resources().end()) {
    seat.set_cpu(static_cast<double>(cpu->second) / kMilli);
  }
}

void BookAttempt(const JobRecord& job, v1::Booking& booking) {
  *booking.mutable_start_time() = job.attempt().start_time();
  if (const auto deadline = job.deadline()) {
    *booking.mutable_end_time() = schema::ToTimestamp(*deadline);
  }
  for (const v1::Replica& replica : job.attempt().replicas()) {
    if (replica.state() == v1::Replica::ended) continue;
    AddSeat(replica.node(), replica.devices(), job.Held(job.RoleIndex(replica.role())), booking);
  }
}

void BookReservation(const JobRecord& job, const core::SavedReservation& reservation,
                     v1::Booking& booking) {
  if (reservation.start) {
    *booking.mutable_start_time() = schema::ToTimestamp(*reservation.start);
    if (const auto limit = job.time_limit()) {
      *booking.mutable_end_time() = schema::ToTimestamp(*reservation.start + *limit);
    }
  }
  auto place = reservation.place.begin();
  for (int role = 0; role < job.definition.roles_size(); ++role) {
    uint32_t left = job.definition.spec().roles(role).replicas();
    for (; left > 0 && place != reservation.place.end(); --left, ++place) {
      AddSeat(place->node, place->devices, job.Held(role), booking);
    }
  }
}

void NameBooking(const JobRecord& job, v1::Booking& booking) {
  booking.set_job_id(job.id);
  booking.set_name(job.definition.spec().name());
  booking.set_queue(job.definition.spec().queue());
  booking.set_owner(job.definition.owner());
  if (job.is_task()) *booking.mutable_task() = job.definition.task();
}

}  // namespace

Result<v1::ListBookingsResponse> ListBookings(const Principal& reader,
                                              const v1::ListBookingsRequest& request,
                                              Controller& controller) {
  BERTH_ASSIGN(BookingCursor cursor, ParseCursor(request.page_token()));
  std::map<JobId, core::SavedReservation> reservations;
  for (core::SavedReservation& reservation : controller.scheduler().ExportReservations()) {
    if (!reservation.lapsed) reservations.emplace(reservation.job, std::move(reservation));
  }
  const bool chosen = !request.job_id().empty();
  std::vector<JobId> ids(request.job_id().begin(), request.job_id().end());
  if (!chosen) {
    if (!request.reserved()) ids = controller.attempts().Ids();
    for (const auto& [id, reservation] : reservations) ids.push_back(id);
  }
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());

  v1::ListBookingsResponse page;
  page.set_event(controller.jobs().last_event());
  uint64_t to_skip = cursor.unseen_since;
  for (const JobId id : std::span(std::ranges::upper_bound(ids, cursor.last_seen), ids.end())) {
    controller.jobs().PackIfMany();
    const JobRecord* job = controller.jobs().Find(id);
    if (job == nullptr) continue;
    if (job->active() ? request.reserved() : !reservations.contains(id)) continue;
    const bool seen = reader.Sees(job->definition.spec().queue());
    if (!seen && chosen) continue;
    if (!seen && to_skip > 0) {
      --to_skip;
      continue;
    }
    if (std::cmp_equal(page.bookings_size(), PageSize(request.page_size()))) {
      page.set_next_page_token(fmt::format("{}.{}", cursor.last_seen, cursor.unseen_since));
      break;
    }
    v1::Booking& booking = *page.add_bookings();
    booking.set_state(job->state());
    booking.set_preemptible(job->definition.spec().preemptible());
    if (job->active()) {
      BookAttempt(*job, booking);
    } else {
      BookReservation(*job, reservations.at(id), booking);
    }
    if (seen) {
      NameBooking(*job, booking);
      cursor = {.last_seen = id};
      to_skip = 0;
    } else {
      ++cursor.unseen_since;
    }
  }
  return page;
}

}  // namespace berth::control
