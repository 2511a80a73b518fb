berth_library(backends
  SOURCES environment.cc gang.cc upload_cache.cc
  PUBLIC berth_control_interfaces berth_shim_common)

berth_test(backends
  SOURCES environment_test.cc upload_cache_test.cc
  LIBRARIES berth_backends)

add_subdirectory(local)
add_subdirectory(kubernetes)
add_subdirectory(remote)
