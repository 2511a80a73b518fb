# What jobs' objects are called, which bridges report.
berth_library(kubernetes_names
  SOURCES names.cc
  PUBLIC berth_kube berth_proto_internal)

berth_library(backend_kubernetes
  SOURCES attempt.cc cluster_view.cc gate.cc inquiry.cc inventory.cc kubernetes_backend.cc
          leased_backend.cc manifests.cc manifests_merge.cc manifests_volumes.cc outcome.cc
          pod_rule_book.cc pod_rule_index.cc pod_rule_reader.cc pod_rule_selectors.cc removal.cc
          replica.cc reporter.cc service_census.cc step.cc volume_binding.cc volume_catalog.cc
          volume_objects.cc volume_rules.cc volumes.cc
          in_pod/attach_session.cc in_pod/command_sessions.cc in_pod/delivery.cc in_pod/errand.cc
          in_pod/outfit.cc in_pod/replay.cc in_pod/session.cc in_pod/sessions.cc
          in_pod/shim_copy.cc in_pod/turnstile.cc in_pod/warner.cc
          preparation/image_checks.cc preparation/inspection.cc preparation/namespace_keeper.cc
          preparation/object_reader.cc preparation/pod_trials.cc preparation/preparing_backend.cc
          providers/placeholders.cc providers/pool_manifests.cc providers/pool_pods.cc
          providers/usher.cc providers/worker_pods.cc
          workloads/binder.cc workloads/budgets.cc workloads/description.cc workloads/dialects.cc
          workloads/domains.cc workloads/groups.cc workloads/herald.cc workloads/outbox.cc
          workloads/pod_reader.cc workloads/pod_scheduler.cc workloads/quorum.cc
          workloads/roster.cc workloads/roster_forming.cc workloads/runs.cc
          workloads/runs_stopping.cc workloads/stopper.cc workloads/terms.cc
  PUBLIC berth_backends berth_kubernetes_names berth_net
  PRIVATE berth_digest berth_kube berth_provider_interface berth_registry berth_schema Boost::json)

berth_test(backend_kubernetes
  SOURCES manifests_test.cc outcome_test.cc pod_rule_index_test.cc
          in_pod/outfit_test.cc in_pod/replay_test.cc in_pod/turnstile_test.cc
          providers/pool_manifests_test.cc
          workloads/dialects_test.cc workloads/roster_test.cc
  LIBRARIES berth_backend_kubernetes berth_kube)
