berth_library(secrets SOURCES secrets.cc PUBLIC berth_digest)

berth_library(api
  SOURCES accounts.cc agents.cc authenticator.cc call.cc dispatcher.cc grpc_listener.cc grpc_server.cc
          request_size.cc http_api.cc
          http_calls.cc methods.cc probes.cc routes.cc sessions.cc tokens.cc
  PUBLIC berth_control berth_net berth_secrets
  PRIVATE berth_schema PkgConfig::grpc)
target_sources(berth_api PRIVATE auditor.cc new_token.cc reviews.cc rights.cc throttle.cc)

berth_test(api
  SOURCES access_test.cc request_size_test.cc routes_test.cc ../control/testing/memory_store.cc
  LIBRARIES berth_api berth_schema)
