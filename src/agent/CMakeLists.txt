# What does no I/O, and so also runs in the fault simulation.
berth_library(agent_core
  SOURCES agent.cc inventory.cc ledger.cc membership.cc uplink.cc
  PUBLIC berth_link)

berth_library(agent
  SOURCES dialer.cc fence.cc pod_expiry.cc timekeeper.cc
  PUBLIC berth_agent_core
  PRIVATE berth_backend_kubernetes berth_kube berth_net PkgConfig::grpc)

berth_test(agent
  SOURCES agent_test.cc fence_test.cc
  LIBRARIES berth_agent berth_fleet berth_memory_store berth_schema)
