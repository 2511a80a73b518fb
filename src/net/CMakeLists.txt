berth_library(net
  SOURCES event_loop.cc
  PUBLIC berth_base
  PRIVATE Boost::headers)

berth_test(net
  SOURCES event_loop_test.cc
  LIBRARIES berth_net)
