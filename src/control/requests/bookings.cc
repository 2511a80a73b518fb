#include "control/requests/bookings.h"

#include <algorithm>

#include "base/quantity.h"
#include "control/requests/pages.h"
#include "core/saved_reservation.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

// Where a page begins. Jobs that the reader does not see come last, and are only counted: their
// place among the others, or after a number that the reader chose, would give their numbers away.
struct BookingCursor {
  JobId last_seen = 0;
  uint64_t unseen = 0;
};

Result<BookingCursor> ParseCursor(std::string_view token) {
  if (token.empty()) return BookingCursor{};
  const size_t dot = token.find('.');
  if (dot == std::string_view::npos) return NotAPageToken();
  const auto last_seen = ParseNumber<JobId>(token.substr(0, dot));
  const auto unseen = ParseNumber<uint64_t>(token.substr(dot + 1));
  if (!last_seen || !unseen) return NotAPageToken();
  return BookingCursor{*last_seen, *unseen};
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

using Reservations = std::map<JobId, core::SavedReservation>;

Reservations StandingReservations(core::Scheduler& scheduler) {
  Reservations reservations;
  for (core::SavedReservation& reservation : scheduler.ExportReservations()) {
    if (!reservation.lapsed) reservations.emplace(reservation.job, std::move(reservation));
  }
  return reservations;
}

// Ascending.
std::vector<JobId> JobsThatMayBeBooked(const v1::ListBookingsRequest& request,
                                       const Attempts& attempts, const Reservations& reservations) {
  std::vector<JobId> ids(request.job_id().begin(), request.job_id().end());
  if (ids.empty()) {
    if (!request.reserved()) ids = attempts.Ids();
    for (const auto& [id, reservation] : reservations) ids.push_back(id);
  }
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  return ids;
}

}  // namespace

Result<v1::ListBookingsResponse> ListBookings(const Principal& reader,
                                              const v1::ListBookingsRequest& request,
                                              Controller& controller) {
  BERTH_ASSIGN(BookingCursor cursor, ParseCursor(request.page_token()));
  const Reservations reservations = StandingReservations(controller.scheduler());
  const std::vector<JobId> ids = JobsThatMayBeBooked(request, controller.attempts(), reservations);

  v1::ListBookingsResponse page;
  page.set_event(controller.jobs().last_event());
  // Null unless it has a booking that is asked for. It is valid until the next call.
  const auto find = [&](JobId id) -> const JobRecord* {
    controller.jobs().PackIfMany();
    const JobRecord* job = controller.jobs().Find(id);
    if (job == nullptr) return nullptr;
    return (job->active() ? !request.reserved() : reservations.contains(id)) ? job : nullptr;
  };
  // Null if the page is full.
  const auto add = [&](const JobRecord& job) -> v1::Booking* {
    if (std::cmp_equal(page.bookings_size(), PageSize(request.page_size()))) {
      page.set_next_page_token(fmt::format("{}.{}", cursor.last_seen, cursor.unseen));
      return nullptr;
    }
    v1::Booking* booking = page.add_bookings();
    booking->set_state(job.state());
    booking->set_preemptible(job.definition.spec().preemptible());
    if (job.active()) {
      BookAttempt(job, *booking);
    } else {
      BookReservation(job, reservations.at(job.id), *booking);
    }
    return booking;
  };

  for (const JobId id : std::span(std::ranges::upper_bound(ids, cursor.last_seen), ids.end())) {
    const JobRecord* job = find(id);
    if (job == nullptr || !reader.Sees(job->definition.spec().queue())) continue;
    v1::Booking* booking = add(*job);
    if (booking == nullptr) return page;
    NameBooking(*job, *booking);
    cursor.last_seen = id;
  }
  if (!request.job_id().empty() || !reader.scope) return page;
  uint64_t place = 0;
  for (const JobId id : ids) {
    const JobRecord* job = find(id);
    if (job == nullptr || reader.Sees(job->definition.spec().queue())) continue;
    if (place++ < cursor.unseen) continue;
    if (add(*job) == nullptr) break;
    ++cursor.unseen;
  }
  return page;
}

}  // namespace berth::control
