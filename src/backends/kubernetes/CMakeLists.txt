berth_library(backend_kubernetes
  SOURCES attempt.cc cluster_view.cc gate.cc inventory.cc kubernetes_backend.cc manifests.cc
          names.cc outcome.cc removal.cc replica.cc step.cc
          leased_backend.cc volume_binding.cc volume_catalog.cc volume_objects.cc
          volume_rules.cc volumes.cc
          pod_rule_book.cc pod_rule_index.cc pod_rule_reader.cc pod_rule_selectors.cc
  PUBLIC berth_backends berth_net
  PRIVATE berth_kube Boost::json)

berth_test(backend_kubernetes
  SOURCES manifests_test.cc outcome_test.cc pod_rule_index_test.cc
  LIBRARIES berth_backend_kubernetes berth_kube)
