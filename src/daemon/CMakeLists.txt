berth_library(daemon
  SOURCES access.cc agent.cc agent_options.cc candidate.cc config_watcher.cc database_verbs.cc
          demo.cc front.cc fuse.cc installation.cc leader_label.cc link_method.cc monitoring.cc
          own_backend.cc reign.cc server.cc server_options.cc simulate.cc sizing.cc standby.cc
          state_claim.cc stop_signal.cc succession.cc token_reviewer.cc
  PUBLIC berth_agent berth_control berth_monitor berth_net berth_schema berth_store
  PRIVATE berth_api berth_backend_kubernetes berth_bridges berth_command_provider berth_dashboard
          berth_demo berth_fleet berth_kube berth_local_backend berth_sim PkgConfig::grpc)

add_executable(berthd commands/command.cc commands/server_commands.cc commands/tool_commands.cc
                      commands/web_commands.cc main.cc)
# glibc's allocator took a fifth of the CPU time of scheduling a backlog of pods. The sanitizers
# bring their own.
if(NOT BERTH_SANITIZE)
  find_library(MIMALLOC mimalloc REQUIRED)
  target_link_libraries(berthd PRIVATE ${MIMALLOC})
endif()
target_link_libraries(berthd PRIVATE berth_api berth_attach berth_daemon berth_dashboard berth_doctor
                                     CLI11::CLI11)

berth_test(daemon
  SOURCES candidate_test.cc config_watcher_test.cc server_options_test.cc
  LIBRARIES berth_daemon)

berth_fuzzer(peers
  SOURCES peers_fuzzer.cc
  LIBRARIES berth_api berth_backend_kubernetes berth_beta9 berth_clearml berth_local_backend
            berth_matrice berth_monarch berth_registry)
