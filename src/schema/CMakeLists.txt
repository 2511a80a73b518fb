berth_library(schema
  SOURCES error_codes.cc
  PUBLIC berth_base berth_proto)
