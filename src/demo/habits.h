#pragma once

// What the demo's made-up users keep submitting.

#include <string>
#include <vector>

#include "berth/v1/spec.pb.h"

namespace berth::demo {

// Of each list, one entry is drawn for each job.
struct Habit {
  // Without a name, a time limit or a length.
  v1::JobSpec spec;
  std::vector<std::string> users;
  std::vector<std::string> names;
  // Of the first role.
  std::vector<int> replicas;
  std::vector<int> limits_minutes;
  // Both are for the usual cluster. A user with this many jobs waiting submits no more.
  double per_hour = 0;
  int patience = 0;
  // Its jobs end within a minute or two. They give a visitor something to watch.
  bool is_brief = false;
};

// The first is that of the largest gangs.
std::vector<Habit> Habits();

// Small jobs that make a long line, whose users submit nothing else.
Habit BacklogHabit();

}  // namespace berth::demo
