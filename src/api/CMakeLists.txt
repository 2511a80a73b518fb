berth_library(api
  SOURCES accounts.cc agents.cc auditor.cc authenticator.cc call.cc dispatcher.cc grpc_listener.cc
          grpc_server.cc http_api.cc http_calls.cc methods.cc new_token.cc probes.cc request_size.cc
          reviews.cc rights.cc routes.cc sessions.cc static_files.cc throttle.cc tokens.cc
  PUBLIC berth_control berth_digest berth_net
  PRIVATE berth_embedded berth_schema PkgConfig::grpc)

berth_test(api
  SOURCES access_test.cc pump_test.cc request_size_test.cc routes_test.cc
  LIBRARIES berth_api berth_memory_store berth_schema)
