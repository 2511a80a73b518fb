# What stores and backends implement.
add_library(berth_control_interfaces INTERFACE)
target_link_libraries(berth_control_interfaces INTERFACE berth_base berth_proto_internal)

berth_library(control
  SOURCES journal.cc
  PUBLIC berth_control_interfaces)
