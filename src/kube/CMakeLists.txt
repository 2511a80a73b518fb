berth_library(kube
  SOURCES access.cc backoff.cc client.cc identity.cc informer.cc json.cc kubeconfig.cc log_follower.cc
          log_parser.cc pod.cc quantity.cc
  PUBLIC berth_http_client
  PRIVATE Boost::json OpenSSL::Crypto yaml-cpp::yaml-cpp)
