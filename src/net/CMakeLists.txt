berth_library(net
  SOURCES certificate.cc connection_room.cc event_loop.cc http_server.cc listener.cc tcp_address.cc
          tls_identity.cc websocket.cc
  PUBLIC berth_base
  PRIVATE Boost::headers OpenSSL::SSL)

berth_test(net
  SOURCES connection_room_test.cc event_loop_test.cc http_server_test.cc tcp_address_test.cc
  LIBRARIES berth_net)

berth_library(base64 SOURCES base64.cc PRIVATE OpenSSL::Crypto)

berth_library(http_client
  SOURCES curl_connection.cc http2_client.cc http_client.cc tunnel.cc
  PUBLIC berth_base64 berth_net
  PRIVATE CURL::libcurl OpenSSL::SSL PkgConfig::nghttp2)
