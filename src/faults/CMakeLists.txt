if(NOT BERTH_TESTS)
  return()
endif()

# A library, so that it is optimised like the code that it runs.
berth_library(faults
  SOURCES agent_host.cc checkers.cc flaky_store.cc host.cc link.cc scenario.cc server_host.cc site.cc
          site_backend.cc stage.cc storm.cc tally.cc timeline.cc users.cc witness.cc world.cc
          ../control/testing/memory_store.cc
  PUBLIC berth_base berth_proto
  PRIVATE berth_agent berth_core berth_fleet)

add_executable(fault_sim main.cc)
target_link_libraries(fault_sim PRIVATE berth_faults)
set_target_properties(fault_sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
