berth_library(demo
  SOURCES cluster.cc crowd.cc habits.cc past.cc pretend_backend.cc script.cc
  PUBLIC berth_control
  PRIVATE berth_schema berth_sim)
berth_compact(berth_demo)
