if(NOT BERTH_TESTS)
  return()
endif()

# A library, so that it is optimised like the code that it runs.
berth_library(faults
  SOURCES agent_host.cc checkers.cc flaky_store.cc host.cc link.cc scenario.cc server_host.cc
          site.cc site_backend.cc stage.cc storm.cc tally.cc timeline.cc users.cc witness.cc
          world.cc
  PUBLIC berth_base berth_proto
  PRIVATE berth_agent_core berth_core berth_fleet berth_memory_store)

add_executable(fault_sim main.cc)
target_link_libraries(fault_sim PRIVATE berth_faults)
set_target_properties(fault_sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

berth_test(faults
  SOURCES checkers_test.cc world_test.cc
  LIBRARIES berth_faults)

# Addresses and hash seeds differ only between processes.
add_test(NAME faults_replay
  COMMAND bash -c "set -e; for seed in {0..9}; do
                     first=$($0 --replay $seed); second=$($0 --replay $seed); [[ $first == \"$second\" ]]
                   done"
          $<TARGET_FILE:fault_sim>)
add_test(NAME planted_bugs_apply COMMAND ${PROJECT_SOURCE_DIR}/scripts/plant-bugs --check)
