berth_library(registry
  SOURCES keyring.cc protocol.cc resolver.cc
  PUBLIC berth_http_client berth_schema
  PRIVATE berth_digest Boost::json)

berth_test(registry
  SOURCES registry_test.cc
  LIBRARIES berth_registry)
