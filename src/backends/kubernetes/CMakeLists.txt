# What jobs' objects are called, which bridges report.
berth_library(kubernetes_names
  SOURCES names.cc
  PUBLIC berth_kube berth_proto_internal)

berth_library(backend_kubernetes
  SOURCES attempt.cc cluster_view.cc gate.cc inventory.cc kubernetes_backend.cc manifests.cc
          inquiry.cc outcome.cc removal.cc replica.cc reporter.cc service_census.cc step.cc
          leased_backend.cc volume_binding.cc volume_catalog.cc volume_objects.cc
          volume_rules.cc volumes.cc
          pod_rule_book.cc pod_rule_index.cc pod_rule_reader.cc pod_rule_selectors.cc
          workloads/binder.cc workloads/budgets.cc workloads/description.cc workloads/dialects.cc
          workloads/domains.cc workloads/groups.cc workloads/herald.cc workloads/outbox.cc
          workloads/pod_reader.cc workloads/pod_scheduler.cc workloads/quorum.cc workloads/roster.cc workloads/roster_forming.cc
          workloads/runs.cc workloads/stopper.cc workloads/terms.cc
          manifests_merge.cc manifests_volumes.cc
          workloads/runs_stopping.cc
  PUBLIC berth_backends berth_kubernetes_names berth_net
  PRIVATE berth_kube Boost::json)

berth_test(backend_kubernetes
  SOURCES manifests_test.cc outcome_test.cc pod_rule_index_test.cc
          in_pod/outfit_test.cc in_pod/replay_test.cc in_pod/turnstile_test.cc
          providers/pool_manifests_test.cc workloads/dialects_test.cc workloads/roster_test.cc
  LIBRARIES berth_backend_kubernetes berth_kube)

add_subdirectory(in_pod)
add_subdirectory(preparation)
add_subdirectory(providers)
