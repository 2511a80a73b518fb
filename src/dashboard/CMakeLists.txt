berth_library(dashboard
  SOURCES browser.cc dashboard.cc socket_relay.cc
  PUBLIC berth_base
  PRIVATE berth_api berth_cli berth_digest)
berth_compact(berth_dashboard)
