berth_library(schema
  SOURCES batch_size.cc config_rules_limits.cc
          config_rules.cc document.cc error_codes.cc fill.cc hints.cc job_rules.cc json.cc
          json_body.cc names.cc value.cc yaml.cc
          config_rules_pods.cc config_rules_pools.cc config_rules_templates.cc fill_struct.cc
  PUBLIC berth_base berth_proto
  PRIVATE Boost::json yaml-cpp::yaml-cpp)
target_sources(berth_schema PRIVATE image_name.cc indices.cc job_course.cc json_writer.cc role_mounts.cc
               slurm_rules.cc)

target_sources(berth_schema PRIVATE config_rules_access.cc)
target_sources(berth_schema PRIVATE config_rules_service_bridges.cc)
target_sources(berth_schema PRIVATE config_rules_worker_bridges.cc)
target_sources(berth_schema PRIVATE webhook_rules.cc)

berth_fuzzer(files
  SOURCES files_fuzzer.cc
  LIBRARIES berth_schema)

berth_test(schema
  SOURCES config_rules_test.cc document_test.cc job_fields_test.cc job_rules_test.cc json_test.cc
          limits_test.cc
          config_rules_pools_test.cc
          config_rules_service_bridges_test.cc
          config_rules_worker_bridges_test.cc
          json_writer_test.cc
  LIBRARIES Boost::json berth_schema)
