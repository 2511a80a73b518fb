# What stores and backends implement.
add_library(berth_control_interfaces INTERFACE)
target_link_libraries(berth_control_interfaces INTERFACE berth_base berth_proto_internal)

berth_library(control
  SOURCES actions.cc actions_nodes.cc admission.cc alarms.cc array_status.cc arrays.cc
          attempt_alarms.cc attempt_events.cc attempts.cc audit.cc bookings.cc chances.cc closures.cc controller.cc
          controller_passes.cc controller_rules.cc default_needs.cc discretion.cc explanations.cc
          followers.cc grants.cc headroom.cc inspections.cc job_record.cc job_search.cc job_table.cc
          journal.cc meeting_ports.cc misses.cc nodes.cc notify_rules.cc obstacles.cc outcome.cc output.cc packer.cc
          past_use.cc placements.cc pod_rules.cc pool_rules.cc pools.cc prerequisites.cc
          prospects.cc queries.cc queue_entry.cc quota_doubts.cc readiness.cc restarts.cc
          retention.cc roles.cc rules.cc seats.cc service.cc sessions.cc sites.cc siting.cc
          submissions.cc suspects.cc to_core.cc uploads.cc usage.cc venues.cc verdicts.cc views.cc
          whole_nodes.cc workload_definition.cc workloads.cc
  PUBLIC berth_control_interfaces
  PRIVATE berth_core berth_proto_reservations berth_schema PkgConfig::lz4)

berth_test(control
  SOURCES access_test.cc arrays_test.cc attempts_test.cc audit_test.cc bookings_test.cc
          controller_test.cc followers_test.cc gangs_test.cc grants_test.cc healing_test.cc
          nodes_test.cc output_test.cc packer_test.cc pools_test.cc prerequisites_test.cc
          seats_test.cc sites_test.cc submissions_test.cc tenants_test.cc workloads_test.cc
          testing/memory_store.cc testing/service_fixture.cc
  LIBRARIES berth_control berth_schema)
