berth_library(store
  SOURCES migrations.cc sqlite.cc sqlite_store.cc statements.cc
  PUBLIC berth_control_interfaces
  PRIVATE SQLite::SQLite3)

berth_test(store
  SOURCES sqlite_store_test.cc
  LIBRARIES berth_store berth_net)
