berth_library(kube
  SOURCES access.cc backoff.cc client.cc credentials.cc identity.cc informer.cc json.cc
          kubeconfig.cc lease.cc log_follower.cc log_parser.cc pod.cc quantity.cc remote_command.cc
          remote_port.cc websocket.cc
  PUBLIC berth_http_client
  PRIVATE Boost::json OpenSSL::Crypto yaml-cpp::yaml-cpp)

berth_test(kube
  SOURCES client_test.cc kubeconfig_test.cc log_parser_test.cc pod_test.cc quantity_test.cc
          remote_command_test.cc
  LIBRARIES berth_kube)
