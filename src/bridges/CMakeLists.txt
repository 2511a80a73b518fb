# What each bridge implements, and what several need.
berth_library(bridge_interface
  SOURCES held_starts.cc job_errands.cc job_watch.cc principal.cc
  PUBLIC berth_control berth_net)

add_subdirectory(pull)

berth_library(bridges
  SOURCES bridge_set.cc
  PUBLIC berth_bridge_interface)

foreach(bridge beta9 clearml fluence matrice monarch)
  add_subdirectory(${bridge})
  target_link_libraries(berth_bridges PRIVATE berth_${bridge})
endforeach()
