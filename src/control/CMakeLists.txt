# What stores and backends implement.
add_library(berth_control_interfaces INTERFACE)
target_link_libraries(berth_control_interfaces INTERFACE berth_base berth_proto_internal)

berth_library(control
  SOURCES audit.cc controller.cc controller_passes.cc controller_rules.cc grants.cc job_record.cc
          journal.cc notify_rules.cc pool_rules.cc roles.cc rules.cc service.cc to_core.cc views.cc
          attempts/alarms.cc attempts/attempt_alarms.cc attempts/attempt_events.cc
          attempts/attempts.cc attempts/meeting_ports.cc attempts/outcome.cc attempts/output.cc
          attempts/placements.cc attempts/restarts.cc attempts/siting.cc
          explain/explanations.cc explain/headroom.cc explain/obstacles.cc explain/pool_chances.cc
          jobs/array_status.cc jobs/arrays.cc jobs/carryover.cc jobs/default_needs.cc
          jobs/inspections.cc jobs/job_table.cc jobs/packer.cc jobs/prerequisites.cc
          jobs/retention.cc
          nodes/closures.cc nodes/nodes.cc nodes/quota_doubts.cc nodes/readiness.cc nodes/seats.cc
          nodes/suspects.cc
          pools/pools.cc pools/prospects.cc pools/sites.cc pools/venue_check.cc pools/venues.cc
          requests/actions.cc requests/actions_nodes.cc requests/admission.cc requests/bookings.cc
          requests/followers.cc requests/job_search.cc requests/queries.cc requests/queue_entry.cc
          requests/sessions.cc requests/submissions.cc requests/uploads.cc requests/usage.cc
          requests/visibility.cc requests/whole_nodes.cc
          workloads/definition.cc workloads/pod_rules.cc workloads/verdicts.cc
          workloads/workloads.cc
  PUBLIC berth_control_interfaces
  PRIVATE berth_core berth_proto_reservations berth_schema PkgConfig::lz4)

if(BERTH_TESTS)
  berth_library(memory_store SOURCES testing/memory_store.cc PUBLIC berth_control_interfaces)
endif()

berth_test(control
  SOURCES audit_test.cc controller_test.cc grants_test.cc
          attempts/attempts_test.cc attempts/gangs_test.cc attempts/healing_test.cc
          attempts/output_test.cc
          jobs/arrays_test.cc jobs/packer_test.cc jobs/prerequisites_test.cc
          nodes/nodes_test.cc nodes/seats_test.cc
          pools/pools_test.cc pools/sites_test.cc
          requests/bookings_test.cc requests/followers_test.cc requests/sessions_test.cc
          requests/submissions_test.cc requests/tenants_test.cc
          workloads/workloads_test.cc
          testing/service_fixture.cc
  LIBRARIES berth_control berth_memory_store berth_schema)
