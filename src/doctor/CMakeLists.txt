berth_library(doctor
  SOURCES cluster_checks.cc doctor.cc file_checks.cc findings.cc gpu_checks.cc rights.cc
          server_checks.cc setup.cc storage_checks.cc
  PUBLIC berth_cli berth_proto_doctor
  PRIVATE berth_backend_kubernetes berth_control berth_kube berth_local_backend berth_monitor
          berth_store)
berth_compact(berth_doctor berth_proto_doctor)

berth_test(doctor
  SOURCES judgements_test.cc
  LIBRARIES berth_doctor)
