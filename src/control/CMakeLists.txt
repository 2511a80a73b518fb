# What stores and backends implement.
add_library(berth_control_interfaces INTERFACE)
target_link_libraries(berth_control_interfaces INTERFACE berth_base berth_proto_internal)

berth_library(control
  SOURCES admission.cc attempts.cc controller.cc explanations.cc followers.cc job_record.cc
          job_table.cc journal.cc obstacles.cc outcome.cc past_use.cc placements.cc pod_rules.cc
          queries.cc rules.cc service.cc submissions.cc to_core.cc usage.cc verdicts.cc views.cc
          workload_definition.cc workloads.cc
  PUBLIC berth_control_interfaces
  PRIVATE berth_core berth_schema)

berth_test(control
  SOURCES attempts_test.cc controller_test.cc followers_test.cc submissions_test.cc
          workloads_test.cc
          testing/memory_store.cc testing/service_fixture.cc
  LIBRARIES berth_control berth_schema)
