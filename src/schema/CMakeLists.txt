berth_library(schema
  SOURCES batch_size.cc config_rules.cc config_rules_access.cc config_rules_limits.cc
          config_rules_pods.cc config_rules_pools.cc config_rules_service_bridges.cc
          config_rules_templates.cc config_rules_worker_bridges.cc document.cc error_codes.cc
          fill.cc fill_struct.cc hints.cc image_name.cc indices.cc job_course.cc job_rules.cc
          json.cc json_body.cc json_writer.cc names.cc role_mounts.cc slurm_rules.cc value.cc
          webhook_rules.cc yaml.cc
  PUBLIC berth_base berth_proto
  PRIVATE Boost::json yaml-cpp::yaml-cpp)

berth_fuzzer(files
  SOURCES files_fuzzer.cc
  LIBRARIES berth_schema)

berth_test(schema
  SOURCES config_rules_pools_test.cc config_rules_service_bridges_test.cc config_rules_test.cc
          config_rules_worker_bridges_test.cc document_test.cc job_fields_test.cc job_rules_test.cc
          json_test.cc json_writer_test.cc limits_test.cc
  LIBRARIES Boost::json berth_schema)
