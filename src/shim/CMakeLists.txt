# Uses only the C and C++ runtimes, so that it starts at once and runs in any image.
berth_library(shim_common
  SOURCES processes.cc protocol.cc)

add_executable(berth-shim child.cc journal.cc main.cc memory_limit.cc supervisor.cc)
target_link_libraries(berth-shim PRIVATE berth_shim_common)
if(NOT BERTH_SANITIZE)
  target_link_options(berth-shim PRIVATE -static -s -Wl,--gc-sections)
endif()
