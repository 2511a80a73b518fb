berth_library(bridge_pull
  SOURCES cluster_secrets.cc endpoint.cc ledger.cc outbox.cc puller.cc puller_starts.cc rounds.cc
          session.cc
  PUBLIC berth_bridge_interface berth_kube berth_proto_pulled berth_schema)

berth_test(bridge_pull
  SOURCES outbox_test.cc
  LIBRARIES berth_bridge_pull berth_memory_store)
