berth_library(monitor
  SOURCES courier.cc exporter.cc job_log.cc job_tally.cc letter.cc logged_backend.cc monitor.cc
          node_metrics.cc process_metrics.cc queue_metrics.cc sheet.cc webhooks.cc
  PUBLIC berth_control berth_net berth_proto_webhooks
  PRIVATE berth_core berth_http_client berth_schema OpenSSL::Crypto PkgConfig::prometheus)
berth_compact(berth_monitor berth_proto_webhooks)

berth_test(monitor
  SOURCES metrics_test.cc webhooks_test.cc
          ../control/testing/service_fixture.cc
  LIBRARIES berth_memory_store berth_monitor berth_schema)
