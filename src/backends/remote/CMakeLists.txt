# What both ends of a link use.
add_library(berth_link INTERFACE)
target_link_libraries(berth_link INTERFACE berth_control_interfaces berth_proto_link berth_digest)

berth_library(fleet
  SOURCES agent_records.cc errands.cc fleet.cc peer.cc pool_terms.cc remote_attempts.cc
          site_view.cc
  PUBLIC berth_control berth_link
  PRIVATE berth_core berth_schema)

berth_test(fleet
  SOURCES fleet_test.cc
  LIBRARIES berth_fleet berth_memory_store)
