berth_library(local_backend
  SOURCES accounts.cc attempt.cc cgroups.cc container_launch.cc engine.cc gang_folders.cc launch.cc
          launcher.cc local_backend.cc machine.cc orphans.cc ports.cc replica.cc replica_files.cc
          sessions.cc work_folders.cc
  PUBLIC berth_control_interfaces berth_net
  PRIVATE berth_backends berth_shim_common)
add_dependencies(berth_local_backend berth-shim)

berth_test(local_backend
  SOURCES agent_machine_test.cc cgroups_test.cc container_launch_test.cc local_backend_test.cc
          machine_test.cc ports_test.cc sessions_test.cc training_test.cc
  LIBRARIES berth_local_backend)
